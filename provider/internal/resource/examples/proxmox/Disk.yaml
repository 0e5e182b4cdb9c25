resources:
  data:
    type: virt:proxmox:Disk
    properties: {storage: cephpool, size: 100G}
  db:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      disks:
        scsi1: {diskId: "${data.id}", serial: data}
