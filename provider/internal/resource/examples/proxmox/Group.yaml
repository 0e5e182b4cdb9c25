resources:
  ops:
    type: virt:proxmox:Group
    properties: {comment: Those on call}
