resources:
  datacenter:
    type: virt:proxmox:ClusterFirewall
    properties:
      enabled: true
      rules:
        - {action: ACCEPT, protocol: tcp, destinationPort: "22,8006", source: 10.0.0.0/8}
