resources:
  ops:
    type: virt:proxmox:Group
  grant:
    type: virt:proxmox:Acl
    properties:
      path: /vms
      group: ${ops.name}
      role: PVEVMUser
