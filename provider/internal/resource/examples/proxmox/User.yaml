resources:
  ops:
    type: virt:proxmox:Group
  ci:
    type: virt:proxmox:User
    properties:
      name: ci@pve
      groups: ["${ops.name}"]
      email: ops@example.com
