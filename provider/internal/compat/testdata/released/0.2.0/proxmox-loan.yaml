- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"n","description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"f996676c\",\"slot\":\"scsi0\"}\n\npulumi-virt: create origin ff71cf74\npulumi-virt: create run 139c1845\npulumi-virt: unfinished create 0b0f0f63ae423041-100","memory":"16","name":"disk-data","protection":"1","scsi0":"cephpool:1,backup=0","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"smbios1":"uuid=67158c48-69b9-4d3f-a2eb-ea5bc693da63"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"tags":"pulumi-disk"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"f996676c\",\"slot\":\"scsi0\"}"}'
  generated:
    cluster: e7fc6b3b5feb199e
  id: 100-f996676c
  inputs: {node: pve1, restart: auto, size: 1G, storage: cephpool}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"e7fc6b3b5feb199e","vmid":100,"node":"pve1","uuid":"67158c48-69b9-4d3f-a2eb-ea5bc693da63","volumes":{"scsi0":"cephpool:vm-100-disk-0"}}}'}, currentNode: pve1, format: raw, node: pve1, restart: auto, size: 1G, storage: cephpool, volume: 'cephpool:vm-100-disk-0'}
- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0;net0","cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run 9a7e35cd\npulumi-virt: unfinished create 4f559ffd29f849b0-101","name":"web","net0":"virtio,bridge=vmbr0","onboot":"1","ostype":"l26","scsi0":"cephpool:1","scsihw":"virtio-scsi-single","serial0":"socket","vmid":101}'
    - call: PUT /nodes/pve1/qemu/101/config
      body: '{"net0":"virtio=BC:24:11:D1:16:8C,bridge=vmbr0","smbios1":"uuid=cc34cf2d-ce0e-4fc0-a25a-1c6847b358ce"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"f996676c\",\"slot\":\"scsi0\",\"user\":{\"vmid\":101,\"uuid\":\"cc34cf2d-ce0e-4fc0-a25a-1c6847b358ce\"}}"}'
    - call: POST /nodes/pve1/qemu/101/config
      body: '{"scsi1":"cephpool:vm-100-disk-0,serial=data"}'
    - call: POST /nodes/pve1/qemu/101/status/start
    - call: PUT /nodes/pve1/qemu/101/config
      body: '{"delete":"description"}'
  generated:
    cluster: e7fc6b3b5feb199e
  id: "101"
  inputs: {disks: {scsi0: {size: 1G, storage: cephpool}, scsi1: {diskId: 100-f996676c, serial: data}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"e7fc6b3b5feb199e","vmid":101,"node":"pve1","uuid":"cc34cf2d-ce0e-4fc0-a25a-1c6847b358ce","macs":["be3a3f1322be35bc"],"applied":{"disks.scsi0":"scsi0","disks.scsi1":"scsi1","disks.scsi1.serial":"scsi1.serial","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single","serial0":"socket"},"volumes":{"scsi0":"cephpool:vm-101-disk-0","scsi1":"cephpool:vm-100-disk-0"},"disks":{"scsi1":"100-f996676c"}}}'}, addresses: {}, bootOrder: [scsi0, net0], cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}, scsi1: {diskId: 100-f996676c, serial: data}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:D1:16:8C'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:D1:16:8C', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, serialPorts: {serial0: {device: socket}}, smbios: {uuid: cc34cf2d-ce0e-4fc0-a25a-1c6847b358ce}, status: running, undeclared: [serial0], vmId: 101, volumes: {scsi0: 'cephpool:vm-101-disk-0', scsi1: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"f996676c\",\"slot\":\"scsi0\",\"user\":{\"vmid\":101,\"uuid\":\"cc34cf2d-ce0e-4fc0-a25a-1c6847b358ce\"},\"loan\":{\"slot\":\"scsi1\",\"drive\":\"cephpool:vm-100-disk-0,serial=data,size=1G\",\"boot\":\"order=scsi0;net0\",\"start\":true}}"}'
    - call: POST /nodes/pve1/qemu/101/move_disk
      body: '{"disk":"scsi1","storage":"nas1"}'
    - call: PUT /nodes/pve1/qemu/101/config
      body: '{"tags":"pulumi-restarting"}'
    - call: POST /nodes/pve1/qemu/101/status/shutdown
      body: '{"timeout":180}'
    - call: POST /nodes/pve1/qemu/101/move_disk
      body: '{"disk":"scsi1","target-disk":"scsi1","target-vmid":100}'
    - call: POST /nodes/pve1/qemu/101/config
      body: '{"scsi1":"nas1:100/vm-100-disk-0.raw,serial=data,size=1G"}'
    - call: POST /nodes/pve1/qemu/101/status/start
    - call: PUT /nodes/pve1/qemu/101/config
      body: '{"delete":"tags"}'
    - call: POST /nodes/pve1/qemu/101/config
      body: '{"delete":"unused0"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"protection"}'
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"delete":"scsi0","force":1}'
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"f996676c\",\"slot\":\"scsi1\",\"user\":{\"vmid\":101,\"uuid\":\"cc34cf2d-ce0e-4fc0-a25a-1c6847b358ce\"}}","protection":"1","scsi1":"nas1:100/vm-100-disk-0.raw,backup=0,serial=data,size=1G"}'
  generated:
    cluster: e7fc6b3b5feb199e
  id: 100-f996676c
  inputs: {node: pve1, restart: auto, size: 1G, storage: nas1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"e7fc6b3b5feb199e","vmid":100,"node":"pve1","uuid":"67158c48-69b9-4d3f-a2eb-ea5bc693da63","volumes":{"scsi1":"nas1:100/vm-100-disk-0.raw"}}}'}, currentNode: pve1, format: raw, node: pve1, restart: auto, size: 1G, storage: nas1, volume: 'nas1:100/vm-100-disk-0.raw'}
