resources:
  web:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
  as-installed:
    type: virt:proxmox:Backup
    properties:
      vmId: ${web.vmId}
      storage: nas1
      notes: As installed
