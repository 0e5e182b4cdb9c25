- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0;net0","cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run 57dc034a\npulumi-virt: unfinished create 4f559ffd29f849b0-100","name":"web","net0":"virtio,bridge=vmbr0","onboot":"1","ostype":"l26","scsi0":"cephpool:1","scsihw":"virtio-scsi-single","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"net0":"virtio=BC:24:11:C5:78:A7,bridge=vmbr0","smbios1":"uuid=ac0ff0ca-f1cf-4ca6-a148-a35429c5b4a6"}'
      byServer: true
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: a228b047f4bb1b4d
  id: "100"
  inputs: {disks: {scsi0: {size: 1G, storage: cephpool}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"a228b047f4bb1b4d","vmid":100,"node":"pve1","uuid":"ac0ff0ca-f1cf-4ca6-a148-a35429c5b4a6","macs":["e9f417b5cdd23026"],"applied":{"disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"cephpool:vm-100-disk-0"}}}'}, addresses: {}, bootOrder: [scsi0, net0], cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:C5:78:A7'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:C5:78:A7', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, smbios: {uuid: ac0ff0ca-f1cf-4ca6-a148-a35429c5b4a6}, status: running, undeclared: [], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: POST /nodes/pve1/qemu/100/move_disk
      body: '{"disk":"scsi0","storage":"nas1"}'
    - call: 'DELETE /nodes/pve1/tasks/UPID:pve1:00000FB2:0001B5A1:386D43F8:qmmove:100:pulumi@pve%21sim:'
  generated:
    cluster: a228b047f4bb1b4d
  id: "100"
  inputs: {disks: {scsi0: {size: 1G, storage: cephpool}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"a228b047f4bb1b4d","vmid":100,"node":"pve1","uuid":"ac0ff0ca-f1cf-4ca6-a148-a35429c5b4a6","macs":["e9f417b5cdd23026"],"unfinished":true,"applied":{"disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"cephpool:vm-100-disk-0"}}}'}, addresses: {}, bootOrder: [scsi0, net0], cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:C5:78:A7'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:C5:78:A7', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, smbios: {uuid: ac0ff0ca-f1cf-4ca6-a148-a35429c5b4a6}, status: running, undeclared: [], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
  failed: true
