resources:
  etcd:
    type: virt:proxmox:VmGroup
    properties:
      count: 3
      nodes: [pve1, pve2, pve3]
      ipv4Addresses: [10.0.0.11-10.0.0.19/24]
      dataDisks: {count: 3, storage: cephpool, size: 20G}
      vm:
        clone: {name: debian-12}
        memory: 4G
        agent: true
        waitFor: agent
        nics:
          net0: {gateway4: 10.0.0.1}
