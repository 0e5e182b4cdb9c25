resources:
  web:
    type: virt:opennebula:Vm
    properties:
      cpu: 1
      vcpu: 2
      memory: 2G
      disks:
        vda: {image: debian-12, size: 20G}
      nics:
        eth0: {network: private}
outputs:
  address: ${web.ipv4Address}
