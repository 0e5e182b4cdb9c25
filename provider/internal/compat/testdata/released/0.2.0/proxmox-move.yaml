- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0;net0","cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run 828cfe86\npulumi-virt: unfinished create 4f559ffd29f849b0-100","name":"web","net0":"virtio,bridge=vmbr0","onboot":"1","ostype":"l26","scsi0":"cephpool:1","scsihw":"virtio-scsi-single","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"net0":"virtio=BC:24:11:A6:57:ED,bridge=vmbr0","smbios1":"uuid=86dbb033-8617-451e-8a0f-75d89ac9a9ca"}'
      byServer: true
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: af31c55a0904b45a
  id: "100"
  inputs: {disks: {scsi0: {size: 1G, storage: cephpool}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"af31c55a0904b45a","vmid":100,"node":"pve1","uuid":"86dbb033-8617-451e-8a0f-75d89ac9a9ca","macs":["2018dd4ad49c4795"],"applied":{"disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"cephpool:vm-100-disk-0"}}}'}, addresses: {}, bootOrder: [scsi0, net0], cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:A6:57:ED'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:A6:57:ED', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, smbios: {uuid: 86dbb033-8617-451e-8a0f-75d89ac9a9ca}, status: running, undeclared: [], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: POST /nodes/pve1/qemu/100/move_disk
      body: '{"disk":"scsi0","storage":"nas1"}'
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"delete":"unused0"}'
    - call: PUT /nodes/pve1/qemu/100/resize
      body: '{"disk":"scsi0","size":"2048M"}'
  generated:
    cluster: af31c55a0904b45a
  id: "100"
  inputs: {disks: {scsi0: {size: 2G, storage: nas1}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"af31c55a0904b45a","vmid":100,"node":"pve1","uuid":"86dbb033-8617-451e-8a0f-75d89ac9a9ca","macs":["2018dd4ad49c4795"],"applied":{"disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"nas1:100/vm-100-disk-0.raw"}}}'}, addresses: {}, bootOrder: [scsi0, net0], cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 2G, storage: nas1}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:A6:57:ED'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:A6:57:ED', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, smbios: {uuid: 86dbb033-8617-451e-8a0f-75d89ac9a9ca}, status: running, undeclared: [], vmId: 100, volumes: {scsi0: 'nas1:100/vm-100-disk-0.raw'}}
