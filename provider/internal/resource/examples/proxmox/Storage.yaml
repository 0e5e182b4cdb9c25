resources:
  archive:
    type: virt:proxmox:Storage
    properties:
      nfs: {server: nas.example.com, export: /export/archive}
      content: [backup, iso]
      keep: {daily: 7, monthly: 6}
