resources:
  media:
    type: virt:proxmox:DirectoryMapping
    properties:
      devices:
        pve1: {path: /srv/media}
