resources:
  http:
    type: virt:proxmox:SecurityGroup
    properties:
      rules:
        - {action: ACCEPT, protocol: tcp, destinationPort: "80,443"}
  web:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      nics:
        net0: {bridge: vmbr0, firewall: true}
      firewall:
        enabled: true
        rules:
          - securityGroup: ${http.name}
