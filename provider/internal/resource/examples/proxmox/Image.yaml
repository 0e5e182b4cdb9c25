resources:
  debian:
    type: virt:proxmox:Image
    properties:
      storage: nas1
      url: https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-genericcloud-amd64.qcow2
  web:
    type: virt:proxmox:Vm
    properties:
      memory: 2G
      disks:
        scsi0: {storage: local-lvm, size: 20G, image: "${debian.volume}"}
      nics:
        net0: {bridge: vmbr0, ipv4: dhcp}
