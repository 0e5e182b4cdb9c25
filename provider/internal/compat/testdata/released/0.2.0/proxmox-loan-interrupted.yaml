- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"n","description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"2a7ad27c\",\"slot\":\"scsi0\"}\n\npulumi-virt: create origin ff71cf74\npulumi-virt: create run be69634a\npulumi-virt: unfinished create 0b0f0f63ae423041-100","memory":"16","name":"disk-data","protection":"1","scsi0":"cephpool:1,backup=0","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"smbios1":"uuid=43fef3f2-a0b2-4d63-83f8-8c659fbf149e"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"tags":"pulumi-disk"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"2a7ad27c\",\"slot\":\"scsi0\"}"}'
  generated:
    cluster: 54797970cc46e05f
  id: 100-2a7ad27c
  inputs: {node: pve1, restart: auto, size: 1G, storage: cephpool}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"54797970cc46e05f","vmid":100,"node":"pve1","uuid":"43fef3f2-a0b2-4d63-83f8-8c659fbf149e","volumes":{"scsi0":"cephpool:vm-100-disk-0"}}}'}, currentNode: pve1, format: raw, node: pve1, restart: auto, size: 1G, storage: cephpool, volume: 'cephpool:vm-100-disk-0'}
- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0;net0","cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run ff32b754\npulumi-virt: unfinished create 4f559ffd29f849b0-101","name":"web","net0":"virtio,bridge=vmbr0","onboot":"1","ostype":"l26","scsi0":"cephpool:1","scsihw":"virtio-scsi-single","serial0":"socket","vmid":101}'
    - call: PUT /nodes/pve1/qemu/101/config
      body: '{"net0":"virtio=BC:24:11:A0:C8:AE,bridge=vmbr0","smbios1":"uuid=8df5d78b-e6c5-44f3-9cb6-33c0fb8402a0"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"2a7ad27c\",\"slot\":\"scsi0\",\"user\":{\"vmid\":101,\"uuid\":\"8df5d78b-e6c5-44f3-9cb6-33c0fb8402a0\"}}"}'
    - call: POST /nodes/pve1/qemu/101/config
      body: '{"scsi1":"cephpool:vm-100-disk-0,serial=data"}'
    - call: POST /nodes/pve1/qemu/101/status/start
    - call: PUT /nodes/pve1/qemu/101/config
      body: '{"delete":"description"}'
  generated:
    cluster: 54797970cc46e05f
  id: "101"
  inputs: {disks: {scsi0: {size: 1G, storage: cephpool}, scsi1: {diskId: 100-2a7ad27c, serial: data}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"54797970cc46e05f","vmid":101,"node":"pve1","uuid":"8df5d78b-e6c5-44f3-9cb6-33c0fb8402a0","macs":["d50c8e72efd266fa"],"applied":{"disks.scsi0":"scsi0","disks.scsi1":"scsi1","disks.scsi1.serial":"scsi1.serial","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single","serial0":"socket"},"volumes":{"scsi0":"cephpool:vm-101-disk-0","scsi1":"cephpool:vm-100-disk-0"},"disks":{"scsi1":"100-2a7ad27c"}}}'}, addresses: {}, bootOrder: [scsi0, net0], cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}, scsi1: {diskId: 100-2a7ad27c, serial: data}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:A0:C8:AE'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:A0:C8:AE', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, serialPorts: {serial0: {device: socket}}, smbios: {uuid: 8df5d78b-e6c5-44f3-9cb6-33c0fb8402a0}, status: running, undeclared: [serial0], vmId: 101, volumes: {scsi0: 'cephpool:vm-101-disk-0', scsi1: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"2a7ad27c\",\"slot\":\"scsi0\",\"user\":{\"vmid\":101,\"uuid\":\"8df5d78b-e6c5-44f3-9cb6-33c0fb8402a0\"},\"loan\":{\"slot\":\"scsi1\",\"drive\":\"cephpool:vm-100-disk-0,serial=data,size=1G\",\"boot\":\"order=scsi0;net0\",\"start\":true}}"}'
    - call: POST /nodes/pve1/qemu/101/move_disk
      body: '{"disk":"scsi1","storage":"nas1"}'
    - call: 'DELETE /nodes/pve1/tasks/UPID:pve1:00000FB8:0001E4A3:386D4470:qmmove:101:pulumi@pve%21sim:'
  generated:
    cluster: 54797970cc46e05f
  id: 100-2a7ad27c
  inputs: {node: pve1, restart: auto, size: 1G, storage: cephpool}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"54797970cc46e05f","vmid":100,"node":"pve1","uuid":"43fef3f2-a0b2-4d63-83f8-8c659fbf149e","unfinished":true,"volumes":{"scsi0":"cephpool:vm-100-disk-0"}}}'}, currentNode: pve1, format: raw, node: pve1, restart: auto, size: 1G, storage: cephpool, volume: 'cephpool:vm-100-disk-0'}
  failed: true
