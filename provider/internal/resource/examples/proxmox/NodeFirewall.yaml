resources:
  pve1:
    type: virt:proxmox:NodeFirewall
    properties:
      node: pve1
      rules:
        - {action: ACCEPT, protocol: tcp, destinationPort: "9100", source: 10.0.0.5}
