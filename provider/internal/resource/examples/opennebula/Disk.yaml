resources:
  data:
    type: virt:opennebula:Disk
    properties: {datastore: fast, size: 20G}
  db:
    type: virt:opennebula:Vm
    properties:
      template: debian-12
      disks:
        vdb: {diskId: "${data.id}"}
