resources:
  primary:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      ha: {}
  standby:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      ha: {}
  apart:
    type: virt:proxmox:HaRule
    properties:
      vmIds: ["${primary.vmId}", "${standby.vmId}"]
      affinity: apart
