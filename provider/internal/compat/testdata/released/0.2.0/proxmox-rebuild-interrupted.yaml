- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zWPW7jMBAF4K0F6A6Ceu6KP0NRNlztHmEvMJ4Z2kQkUZCYBLl9YAdBDh
        DATfRVryDwHliNUuwDQYjidYcaTDQaAhMJoA69I2sDdb33DomNN96CiCBqA3Tmuvqb5yJz
        Uf/StuQtlZTnQxPzOinGgsdmxklOLX28auuqrtK05LXU1YOar0JP2/OkcLzkNZXrdB+xXd
        GAf/SIe7UAdh3iMAwaKSCIWN0NwTkODgEg2DObDnqDbGMkdqYfTLRk/VkHi/yo0TGNckvt
        sfmMp/YlrUUtMnOaL8piBMueOx9p6J1TxDpY30clmjT2Ko+sOJAXjGKicb9XfG2/+v+/LX
        JocFnGRHhb8SdTkaK2sgpOt7/6tdvtdrvd7sf57q2jVF29BwAA//+AsAbN4goAAA==
      upload: multipart/form-data; boundary=d68c58fe610a152f2158dcce5a1874c338c07664acd262635eeeaa125cbd
    - call: POST /nodes/pve1/storage/nas1/download-url
      body: '{"content":"import","filename":"old-d8c6eafe2f24.qcow2","url":"https://images.test/old.qcow2"}'
    - call: DELETE /nodes/pve1/storage/nas1/content/nas1:import%2Fvirt-pending-3af53d6d06fc9744-cd18367f-e1c1a7-old-d8c6eafe2f24.raw
  generated:
    cluster: a77588f5847c19fe
  id: nas1:import/old-d8c6eafe2f24.qcow2
  inputs: {storage: nas1, url: 'https://images.test/old.qcow2'}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"a77588f5847c19fe","holder":"4SJ4EGPWWTXNAOHUZ7ZBD6LCSA","volume":"nas1:import/old-d8c6eafe2f24.qcow2","copies":{"*":367001600},"source":"9ece2495271b5588"}}'}, size: 350M, storage: nas1, url: 'https://images.test/old.qcow2', volume: 'nas1:import/old-d8c6eafe2f24.qcow2'}
- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zWTU7DMBAFYNaRcocoe8P4327VFRyBC4ztcWvR/CgxVNwetQhxAKRuyL
        d6C0vvyathTGkZUFpQXBrAEFNwFJIW2YI3glOWqI0DgwEEWIo8gSAhHFiR2uZ5GiuNlb2U
        dZ7WUss07ro8LQNLWHHfjTjQoY/fr/q2aZsyzNNS2+ZOzSeKb+v7wPB8nJZST8NtxHpCoc
        29R9yqSSMAoveeY3SoiSQH75RKTqHW2smQBGgrMMmcY1LCepFllCZwJzHda3QuZ7qmft/9
        xEP/UZbKZhpTGY9MIrdac2eJspfBMzBKgDXAcvDJejbShVlpPGoNOVv1uOCl/+1//Zxp1+
        E8n0vE64qnKVaqbK0L4XD9q4fNZrPZbDb/zl9vHcba5isAAP//UicZYeIKAAA=
      upload: multipart/form-data; boundary=453ba37041360abcdb8ebd52f709621ef3a56806ab0207ec1d02e228072d
    - call: POST /nodes/pve1/storage/nas1/download-url
      body: '{"content":"import","filename":"new-7369a550ff74.qcow2","url":"https://images.test/new.qcow2"}'
    - call: DELETE /nodes/pve1/storage/nas1/content/nas1:import%2Fvirt-pending-3a1755187eef93b9-06420760-fb9d79-new-7369a550ff74.raw
  generated:
    cluster: a77588f5847c19fe
  id: nas1:import/new-7369a550ff74.qcow2
  inputs: {storage: nas1, url: 'https://images.test/new.qcow2'}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"a77588f5847c19fe","holder":"HM3QJ57AFTIE6ANQIFOQLT5SLX","volume":"nas1:import/new-7369a550ff74.qcow2","copies":{"*":367001600},"source":"e0b4f55766f2b294"}}'}, size: 350M, storage: nas1, url: 'https://images.test/new.qcow2', volume: 'nas1:import/new-7369a550ff74.qcow2'}
- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0","cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin 34ed74f8\npulumi-virt: create run cf6c1d05\npulumi-virt: unfinished create 4f559ffd29f849b0-100","name":"web","onboot":"1","ostype":"l26","scsi0":"cephpool:0,import-from=nas1:import/old-d8c6eafe2f24.qcow2","scsi1":"cephpool:1","scsihw":"virtio-scsi-single","serial0":"socket","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"smbios1":"uuid=2c372d98-ac07-4674-9109-f4d41e9352cc"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/resize
      body: '{"disk":"scsi0","size":"4096M"}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: a77588f5847c19fe
  id: "100"
  inputs: {disks: {scsi0: {image: 'nas1:import/old-d8c6eafe2f24.qcow2', size: 4G, storage: cephpool}, scsi1: {size: 1G, storage: cephpool}}, node: pve1, rebuild: auto}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"a77588f5847c19fe","vmid":100,"node":"pve1","uuid":"2c372d98-ac07-4674-9109-f4d41e9352cc","applied":{"disks.scsi0":"scsi0","disks.scsi1":"scsi1"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single","serial0":"socket"},"volumes":{"scsi0":"cephpool:vm-100-disk-0","scsi1":"cephpool:vm-100-disk-1"}}}'}, addresses: {}, bootOrder: [scsi0], cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, image: 'nas1:import/old-d8c6eafe2f24.qcow2', size: 4G, storage: cephpool}, scsi1: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {}, name: web, node: pve1, onBoot: true, osType: l26, pendingChanges: [], rebuild: auto, scsiController: virtio-scsi-single, serialPorts: {serial0: {device: socket}}, smbios: {uuid: 2c372d98-ac07-4674-9109-f4d41e9352cc}, status: running, undeclared: [serial0], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0', scsi1: 'cephpool:vm-100-disk-1'}}
- writes:
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"pulumi-virt: unfinished rebuild {\"vmid\":100,\"node\":\"pve1\",\"disks\":{\"scsi0\":{\"origin\":\"image-385c6e09\",\"key\":\"unused255\"}}}"}'
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0","cpu":"x86-64-v2-AES","description":"Holds new disks for VM 100 during its rebuild.\n\npulumi-virt: create origin 71b6aea5\npulumi-virt: create run e22bb7f1\npulumi-virt: unfinished create 68424907d89df943-101","name":"pulumi-rebuild-100","onboot":"0","ostype":"l26","scsi0":"cephpool:0,import-from=nas1:import/new-7369a550ff74.qcow2","scsihw":"virtio-scsi-single","serial0":"socket","vmid":101}'
  generated:
    cluster: a77588f5847c19fe
  id: "100"
  inputs: {disks: {scsi0: {image: 'nas1:import/old-d8c6eafe2f24.qcow2', size: 4G, storage: cephpool}, scsi1: {size: 1G, storage: cephpool}}, node: pve1, rebuild: auto}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"a77588f5847c19fe","vmid":100,"node":"pve1","uuid":"2c372d98-ac07-4674-9109-f4d41e9352cc","unfinished":true,"applied":{"disks.scsi0":"scsi0","disks.scsi1":"scsi1"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single","serial0":"socket"},"volumes":{"scsi0":"cephpool:vm-100-disk-0","scsi1":"cephpool:vm-100-disk-1"},"origins":{"scsi0":"image-0a988437"}}}'}, addresses: {}, bootOrder: [scsi0], cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, image: 'nas1:import/new-7369a550ff74.qcow2', size: 4G, storage: cephpool}, scsi1: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {}, name: web, node: pve1, onBoot: true, osType: l26, pendingChanges: [], rebuild: auto, scsiController: virtio-scsi-single, serialPorts: {serial0: {device: socket}}, smbios: {uuid: 2c372d98-ac07-4674-9109-f4d41e9352cc}, status: running, undeclared: [serial0], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0', scsi1: 'cephpool:vm-100-disk-1'}}
  failed: true
