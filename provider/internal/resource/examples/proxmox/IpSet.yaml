resources:
  management:
    type: virt:proxmox:IpSet
    properties:
      entries:
        - {address: 10.0.0.0/24, comment: The office}
        - {address: 10.0.0.9, excluded: true}
