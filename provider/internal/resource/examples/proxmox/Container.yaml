resources:
  debian:
    type: virt:proxmox:Image
    properties:
      storage: nas1
      template: debian-13-standard
  web:
    type: virt:proxmox:Container
    properties:
      image: ${debian.volume}
      cores: 2
      memory: 1G
      disks:
        rootfs: {storage: local-lvm, size: 8G}
        mp0: {storage: cephpool, size: 20G, path: /srv}
      nics:
        net0: {bridge: vmbr0, ipv4: dhcp}
      waitFor: ipv4
outputs:
  address: ${web.ipv4Address}
