- writes:
    - call: POST /nodes/pve1/qemu/9000/clone
      body: '{"description":"pulumi-virt: create origin 82bb61a5\npulumi-virt: create run 8b675ade\npulumi-virt: unfinished create 4f559ffd29f849b0-100","full":1,"name":"web","newid":100,"storage":"local-lvm"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"net0":"virtio=BC:24:11:5A:29:47,bridge=vmbr0","smbios1":"uuid=95784aea-f105-462e-b563-006e59fceda9"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/resize
      body: '{"disk":"scsi0","size":"6144M"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: 92d771157975b265
  id: "100"
  inputs: {clone: {name: debian-12}, cloudInit: {password: {(secret): for-tests}, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cores: 4, disks: {scsi0: {size: 6G, storage: local-lvm}, scsi1: {size: 1G, storage: nas1}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"92d771157975b265","vmid":100,"node":"pve1","uuid":"95784aea-f105-462e-b563-006e59fceda9","macs":["830ead75d3d096f9"],"creating":true,"unfinished":true,"baseline":{"agent":"1","boot":"order=scsi0","cores":"2","ide0":"cephpool:vm-9000-cloudinit,media=cdrom","memory":"2048","net0":"virtio,bridge=vmbr0","ostype":"l26","scsi0":"cephpool:base-9000-disk-0,size=4G","scsihw":"virtio-scsi-single"},"volumes":{"ide0":"local-lvm:vm-100-cloudinit","scsi0":"local-lvm:vm-100-disk-0"}}}'}, addresses: {}, agent: true, bootOrder: [scsi0], clone: {name: debian-12}, cloudInit: {slot: ide0, storage: local-lvm}, cores: 2, currentNode: pve1, disks: {scsi0: {format: raw, size: 6G, storage: local-lvm}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:5A:29:47'}, memory: 2G, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:5A:29:47', model: virtio}}, node: pve1, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, smbios: {uuid: 95784aea-f105-462e-b563-006e59fceda9}, status: stopped, undeclared: [net0], vmId: 100, volumes: {ide0: 'local-lvm:vm-100-cloudinit', scsi0: 'local-lvm:vm-100-disk-0'}}
  failed: true
