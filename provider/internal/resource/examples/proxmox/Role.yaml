resources:
  operator:
    type: virt:proxmox:Role
    properties:
      privileges: [VM.Audit, VM.Console, VM.PowerMgmt]
