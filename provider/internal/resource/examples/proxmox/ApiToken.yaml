resources:
  monitoring:
    type: virt:proxmox:User
    properties: {name: monitoring@pve}
  exporter:
    type: virt:proxmox:ApiToken
    properties:
      user: ${monitoring.name}
      privilegeSeparation: false
outputs:
  token: ${exporter.token}
