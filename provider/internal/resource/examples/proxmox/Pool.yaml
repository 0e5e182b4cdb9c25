resources:
  staging:
    type: virt:proxmox:Pool
    properties: {comment: Rebuilt every night}
  web:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      pool: ${staging.name}
