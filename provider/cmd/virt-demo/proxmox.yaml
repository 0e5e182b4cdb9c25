resources:
  web:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      tags: [web]
      disks:
        scsi0: {storage: local-lvm, size: 20G}
      nics:
        net0: {bridge: vmbr0, ipv4: dhcp}
      cloudInit: {user: admin}
      waitFor: ipv4
  db:
    type: virt:proxmox:Vm
    properties:
      vmId: 120
      clone: {name: debian-12}
      memory: 4G
      disks:
        scsi1: {storage: cephpool, size: 32G, format: raw, discard: true, ssd: true}
outputs:
  webAddress: ${web.ipv4Address}
