resources:
  vlans:
    type: virt:proxmox:SdnZone
    properties:
      vlan: {bridge: vmbr0}
