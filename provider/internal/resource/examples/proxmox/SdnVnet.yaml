resources:
  lab:
    type: virt:proxmox:SdnZone
    properties:
      simple: {}
  private:
    type: virt:proxmox:SdnVnet
    properties:
      zone: ${lab.name}
      subnets:
        10.10.0.0/24: {gateway: 10.10.0.1, snat: true}
