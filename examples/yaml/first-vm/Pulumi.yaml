name: first-vm
description: A VM cloned from a template, with its address as an output.
runtime: yaml

resources:
  web:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      cores: 2
      memory: 2G
      disks:
        scsi0: {storage: local-lvm, size: 20G}
      nics:
        net0: {bridge: vmbr0, ipv4: dhcp}
      cloudInit: {user: admin}
      # The address comes from the guest agent, which the template must hold.
      agent: true
      waitFor: ipv4

outputs:
  address: ${web.ipv4Address}
