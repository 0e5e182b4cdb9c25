name: opennebula
description: An OpenNebula VM with a disk of its own.
runtime: yaml

resources:
  data:
    type: virt:opennebula:Disk
    properties: {datastore: fast, size: 20G}

  app:
    type: virt:opennebula:Vm
    properties:
      template: debian-12
      cpu: 1
      vcpu: 2
      memory: 2G
      disks:
        vda: {size: 10G}
        vdb:
          diskId: ${data.id}
      nics:
        eth0: {network: private, securityGroups: [default]}
      tags: {role: app}

outputs:
  address: ${app.ipv4Address}
