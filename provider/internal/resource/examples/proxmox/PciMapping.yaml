resources:
  gpu:
    type: virt:proxmox:PciMapping
    properties:
      devices:
        pve1: {id: "10de:2204"}
  render:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      pciDevices:
        hostpci0: {mapping: "${gpu.name}"}
