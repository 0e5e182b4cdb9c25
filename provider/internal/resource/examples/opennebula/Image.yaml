resources:
  debian:
    type: virt:opennebula:Image
    properties:
      name: debian-bookworm
      datastore: default
      url: https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-genericcloud-amd64.qcow2
  web:
    type: virt:opennebula:Vm
    properties:
      cpu: 1
      memory: 2G
      disks:
        vda: {image: "${debian.name}", size: 20G}
