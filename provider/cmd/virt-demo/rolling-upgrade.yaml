resources:
  image:
    type: virt:proxmox:Image
    name: debian-12-genericcloud-amd64
    properties:
      storage: nas1
      url: https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-genericcloud-amd64.qcow2
  app:
    type: virt:proxmox:VmGroup
    properties:
      count: 3
      nodes: [pve1, pve2, pve3]
      dataDisks: {count: 3, slot: virtio1, storage: cephpool, size: 20G}
      vm:
        memory: 2G
        agent: true
        disks:
          scsi0: {storage: local-lvm, size: 10G, image: "${image.volume}"}
          virtio1: {serial: data}
        nics:
          net0: {bridge: vmbr0, ipv4: dhcp}
        cloudInit:
          user: admin
          userData: |
            #cloud-config
            fs_setup:
              - {device: /dev/disk/by-id/virtio-data, filesystem: ext4, label: data, overwrite: false}
            mounts:
              - [LABEL=data, /srv]
            packages: [qemu-guest-agent]
            runcmd:
              - systemctl start qemu-guest-agent
        rebuild: auto
        waitFor: cloudInit
outputs:
  addresses: ${app.ipv4Addresses}
