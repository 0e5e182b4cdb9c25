resources:
  app:
    type: virt:opennebula:Vm
    properties:
      cpu: 1
      vcpu: 2
      memory: 2G
      disks:
        vda: {image: debian-12, size: 10000M}
      nics:
        eth0: {network: private, securityGroups: [default]}
      tags: {role: app}
outputs:
  appAddress: ${app.ipv4Address}
