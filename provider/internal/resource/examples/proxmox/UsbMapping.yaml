resources:
  dongle:
    type: virt:proxmox:UsbMapping
    properties:
      devices:
        pve1: {port: 1-2}
