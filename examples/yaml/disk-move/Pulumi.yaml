name: disk-move
description: A disk that moves to another storage while its VM runs.
runtime: yaml

# After the first `pulumi up`, move the data disk. The VM keeps running:
#
#   pulumi config set storage nas1
#   pulumi config set format qcow2
#   pulumi up
config:
  storage: {type: string, default: cephpool}
  format: {type: string, default: raw}

resources:
  files:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      disks:
        scsi1:
          storage: ${storage}
          format: ${format}
          size: 32G

outputs:
  volume: ${files.volumes["scsi1"]}
