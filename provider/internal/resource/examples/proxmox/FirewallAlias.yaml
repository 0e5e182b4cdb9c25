resources:
  office:
    type: virt:proxmox:FirewallAlias
    properties: {address: 10.0.0.0/24}
