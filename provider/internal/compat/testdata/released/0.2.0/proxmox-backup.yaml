- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zWTW6kMBCG4VkjcQfE3jP4D9vd6tXMEeYChauq2wpgBE6i3D6ioygHiN
        Sb8KxqgfS9YmUh2PqBVd85S97ZaFkrROgUMClnMZIxUvqIJhoewGingw9KEg4K6+pvngvN
        RfxL25K3VFKeTw3ndRIIBc7NDBNd2vjxVVtXdZWmJa+lrh60fKP4tD1PAsZrXlO5TfeI7Q
        bK9o+OuE+Tha4DCCFIiB4skZZd8MagN2Ct9XpA1VmnADVzRKNcUKyj7gfpNeCjojmNtF/t
        ufk8L+1LWotYaMY0X4UGthp77HqOwRkjIkqve8fCyTAEI/KIAn3sae9iZX6v8Np+7f9/W+
        jUwLKMKcJe8SfHQkVsZSWY9n/163A4HA6Hw4/z3beOEHX1HgAA//+DTepr4goAAA==
      upload: multipart/form-data; boundary=f58bf26075e875c5f32dda02afe275dce44118cd4c4fba437398921edb2d
    - call: POST /nodes/pve1/storage/nas1/download-url
      body: '{"content":"import","filename":"old-d8c6eafe2f24.qcow2","url":"https://images.test/old.qcow2"}'
    - call: DELETE /nodes/pve1/storage/nas1/content/nas1:import%2Fvirt-pending-3af53d6d06fc9744-cd18367f-719b94-old-d8c6eafe2f24.raw
  generated:
    cluster: 733d7199e8ed65c6
  id: nas1:import/old-d8c6eafe2f24.qcow2
  inputs: {storage: nas1, url: 'https://images.test/old.qcow2'}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"733d7199e8ed65c6","holder":"XVEO2BZSDOORMYIZQ375G5MLVK","volume":"nas1:import/old-d8c6eafe2f24.qcow2","copies":{"*":367001600},"source":"9ece2495271b5588"}}'}, size: 350M, storage: nas1, url: 'https://images.test/old.qcow2', volume: 'nas1:import/old-d8c6eafe2f24.qcow2'}
- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0","cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin 34ed74f8\npulumi-virt: create run 3573b827\npulumi-virt: unfinished create 4f559ffd29f849b0-100","name":"web","onboot":"1","ostype":"l26","scsi0":"cephpool:0,import-from=nas1:import/old-d8c6eafe2f24.qcow2","scsi1":"cephpool:1","scsihw":"virtio-scsi-single","serial0":"socket","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"smbios1":"uuid=d33b4a08-25a9-4251-80cd-cb667eb87389"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/resize
      body: '{"disk":"scsi0","size":"4096M"}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: 733d7199e8ed65c6
  id: "100"
  inputs: {disks: {scsi0: {image: 'nas1:import/old-d8c6eafe2f24.qcow2', size: 4G, storage: cephpool}, scsi1: {size: 1G, storage: cephpool}}, node: pve1, rebuild: auto}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"733d7199e8ed65c6","vmid":100,"node":"pve1","uuid":"d33b4a08-25a9-4251-80cd-cb667eb87389","applied":{"disks.scsi0":"scsi0","disks.scsi1":"scsi1"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single","serial0":"socket"},"volumes":{"scsi0":"cephpool:vm-100-disk-0","scsi1":"cephpool:vm-100-disk-1"}}}'}, addresses: {}, bootOrder: [scsi0], cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, image: 'nas1:import/old-d8c6eafe2f24.qcow2', size: 4G, storage: cephpool}, scsi1: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {}, name: web, node: pve1, onBoot: true, osType: l26, pendingChanges: [], rebuild: auto, scsiController: virtio-scsi-single, serialPorts: {serial0: {device: socket}}, smbios: {uuid: d33b4a08-25a9-4251-80cd-cb667eb87389}, status: running, undeclared: [serial0], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0', scsi1: 'cephpool:vm-100-disk-1'}}
- writes:
    - call: POST /nodes/pve1/vzdump
      body: '{"compress":"zstd","mode":"snapshot","notes-template":"pulumi-virt: unfinished backup 43ee272da29180e4-3409dc04","protected":1,"remove":0,"storage":"nas1","vmid":100}'
    - call: PUT /nodes/pve1/storage/nas1/content/nas1:backup%2Fvzdump-qemu-100-2000_01_01-00_04_02.vma.zst
      body: '{"notes":""}'
  generated:
    backup name: 2000_01_01-00_04_02
    backup time: "2000-01-01T00:04:02Z"
    cluster: 733d7199e8ed65c6
  id: nas1:backup/vzdump-qemu-100-2000_01_01-00_04_02.vma.zst
  inputs: {storage: nas1, vmId: 100}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"733d7199e8ed65c6","vmid":100,"storage":"nas1","node":"pve1","volume":"nas1:backup/vzdump-qemu-100-2000_01_01-00_04_02.vma.zst"}}'}, createdAt: "2000-01-01T00:04:02Z", node: "", protected: true, size: 351M, storage: nas1, vmId: 100, volume: 'nas1:backup/vzdump-qemu-100-2000_01_01-00_04_02.vma.zst'}
- writes:
    - call: POST /cluster/backup
      body: '{"comment":"pulumi-virt: unfinished create 0f16f6c6be16e0c5-0","compress":"zstd","enabled":"1","id":"nightly","schedule":"02:00","storage":"nas1","vmid":"100"}'
    - call: PUT /cluster/backup/nightly
      body: '{"comment":""}'
  generated:
    backup name: 2000_01_01-00_04_02
    backup time: "2000-01-01T00:04:02Z"
    cluster: 733d7199e8ed65c6
  id: nightly
  inputs: {schedule: "02:00", storage: nas1, vmIds: [100]}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"733d7199e8ed65c6","applied":{"schedule":"schedule","storage":"storage","vmIds":"vmid"}}}'}, compression: zstd, enabled: true, name: nightly, schedule: "02:00", storage: nas1, vmIds: [100]}
- writes:
    - call: PUT /cluster/backup/nightly
      body: '{"schedule":"03:00"}'
  generated:
    backup name: 2000_01_01-00_04_02
    backup time: "2000-01-01T00:04:02Z"
    cluster: 733d7199e8ed65c6
  id: nightly
  inputs: {schedule: "03:00", storage: nas1, vmIds: [100]}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"733d7199e8ed65c6","applied":{"schedule":"schedule","storage":"storage","vmIds":"vmid"}}}'}, compression: zstd, enabled: true, name: nightly, schedule: "03:00", storage: nas1, vmIds: [100]}
