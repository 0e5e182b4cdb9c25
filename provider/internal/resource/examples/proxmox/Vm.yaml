resources:
  web:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      cores: 2
      memory: 4G
      agent: true
      disks:
        scsi0: {storage: local-lvm, size: 40G}
      nics:
        net0: {bridge: vmbr0, ipv4: dhcp}
      cloudInit: {user: admin}
      waitFor: ipv4
outputs:
  address: ${web.ipv4Address}
