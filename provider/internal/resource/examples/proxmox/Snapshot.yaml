resources:
  web:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
  before-upgrade:
    type: virt:proxmox:Snapshot
    properties:
      vmId: ${web.vmId}
      includeMemory: true
