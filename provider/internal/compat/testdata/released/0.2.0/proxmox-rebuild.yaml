- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zWS07zMBQF4H8cKXuIMveP349WHcES2MCNfW9rkcRRYkDsHrUIsQCkTs
        g3OgNL58ijy5gwJLmzQQRrFHgRZESPIBKRJRetUd4qLVUkIQc7eOcM90GA55a3zWOZK86V
        PeVtKVuuucyHjso6sQQVjt0ME576+PWqb5u2ydNS1to2d2q+YHzZXicG47msuV6m24jtAt
        LYe4+4VaMBzgFCCAKiB4OoBA9e6+Q1GGO8GpLkxklIiigmLV2QpKKyg/AK0r1GUx7xmvpj
        9x1P/VteK1twTnk+MwVkVLKJW4rBac1iEl5ZR0xEq+PAyphY8tEiEEqS+v8K7/1P//PHgo
        cOlmXMEa4rHkqsWNlWV4Tp+lf/drvdbrfb/Tm/vXUYa5vPAAAA///2/oXK4goAAA==
      upload: multipart/form-data; boundary=15f2076919653a8192ce8ea1dff6f7c653863423cf12b6b87750891a8060
    - call: POST /nodes/pve1/storage/nas1/download-url
      body: '{"content":"import","filename":"old-d8c6eafe2f24.qcow2","url":"https://images.test/old.qcow2"}'
    - call: DELETE /nodes/pve1/storage/nas1/content/nas1:import%2Fvirt-pending-3af53d6d06fc9744-cd18367f-1c64cb-old-d8c6eafe2f24.raw
  generated:
    cluster: 3de3eda87722f22f
  id: nas1:import/old-d8c6eafe2f24.qcow2
  inputs: {storage: nas1, url: 'https://images.test/old.qcow2'}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"3de3eda87722f22f","holder":"PHSHLPAEQQPLZ5GTRSZ7J4CTGJ","volume":"nas1:import/old-d8c6eafe2f24.qcow2","copies":{"*":367001600},"source":"9ece2495271b5588"}}'}, size: 350M, storage: nas1, url: 'https://images.test/old.qcow2', volume: 'nas1:import/old-d8c6eafe2f24.qcow2'}
- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zWTU7DMBAFYNaRcocoe4Pt8cR2q67gCFxgYo9bi+ZHiaHi9qhFiAMgdU
        O+1VtYek9ejRCOuQcTwXAPoL2OCFITh4B9CpSiRAfOqGAcJ4dGG6u05xBUUrGunqex8FjE
        S17nac0lT+OuSdMyiEiF9s1IAx/a8P2qrau6ysM8LaWu7tR84vC2vg+CzsdpyeU03EasJ9
        LY3XvErZqRpCTy3isKjpAZlPTOmOgMIaKDPmqJVlOElEI02nqdIEDXKwcU7zU65TNfU7tv
        fuKh/chLETOPMY9HAaQsonKWOXnovZCd0dJ2UsgAvZRi5Iuw0HlClClZ87jQpf3tf/2ced
        fQPJ9zoOuKpykULmItC9Nw/auHzWaz2Ww2/85fbx0h6uorAAD//3GrfBLiCgAA
      upload: multipart/form-data; boundary=8eeb34d34eb33292d5302aecc5bfcafd0583841c48ef854247129ecc1f1d
    - call: POST /nodes/pve1/storage/nas1/download-url
      body: '{"content":"import","filename":"new-7369a550ff74.qcow2","url":"https://images.test/new.qcow2"}'
    - call: DELETE /nodes/pve1/storage/nas1/content/nas1:import%2Fvirt-pending-3a1755187eef93b9-06420760-0c3b00-new-7369a550ff74.raw
  generated:
    cluster: 3de3eda87722f22f
  id: nas1:import/new-7369a550ff74.qcow2
  inputs: {storage: nas1, url: 'https://images.test/new.qcow2'}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"3de3eda87722f22f","holder":"3AMVRDUPEZH7F63EYSRNY25GQQ","volume":"nas1:import/new-7369a550ff74.qcow2","copies":{"*":367001600},"source":"e0b4f55766f2b294"}}'}, size: 350M, storage: nas1, url: 'https://images.test/new.qcow2', volume: 'nas1:import/new-7369a550ff74.qcow2'}
- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0","cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin 34ed74f8\npulumi-virt: create run 934ea4b8\npulumi-virt: unfinished create 4f559ffd29f849b0-100","name":"web","onboot":"1","ostype":"l26","scsi0":"cephpool:0,import-from=nas1:import/old-d8c6eafe2f24.qcow2","scsi1":"cephpool:1","scsihw":"virtio-scsi-single","serial0":"socket","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"smbios1":"uuid=d5fec822-eac1-4d0c-8358-4898d7b4c1b2"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/resize
      body: '{"disk":"scsi0","size":"4096M"}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: 3de3eda87722f22f
  id: "100"
  inputs: {disks: {scsi0: {image: 'nas1:import/old-d8c6eafe2f24.qcow2', size: 4G, storage: cephpool}, scsi1: {size: 1G, storage: cephpool}}, node: pve1, rebuild: auto}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"3de3eda87722f22f","vmid":100,"node":"pve1","uuid":"d5fec822-eac1-4d0c-8358-4898d7b4c1b2","applied":{"disks.scsi0":"scsi0","disks.scsi1":"scsi1"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single","serial0":"socket"},"volumes":{"scsi0":"cephpool:vm-100-disk-0","scsi1":"cephpool:vm-100-disk-1"}}}'}, addresses: {}, bootOrder: [scsi0], cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, image: 'nas1:import/old-d8c6eafe2f24.qcow2', size: 4G, storage: cephpool}, scsi1: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {}, name: web, node: pve1, onBoot: true, osType: l26, pendingChanges: [], rebuild: auto, scsiController: virtio-scsi-single, serialPorts: {serial0: {device: socket}}, smbios: {uuid: d5fec822-eac1-4d0c-8358-4898d7b4c1b2}, status: running, undeclared: [serial0], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0', scsi1: 'cephpool:vm-100-disk-1'}}
- writes:
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"pulumi-virt: unfinished rebuild {\"vmid\":100,\"node\":\"pve1\",\"disks\":{\"scsi0\":{\"origin\":\"image-385c6e09\",\"key\":\"unused255\"}}}"}'
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0","cpu":"x86-64-v2-AES","description":"Holds new disks for VM 100 during its rebuild.\n\npulumi-virt: create origin 71b6aea5\npulumi-virt: create run 8dab0895\npulumi-virt: unfinished create 68424907d89df943-101","name":"pulumi-rebuild-100","onboot":"0","ostype":"l26","scsi0":"cephpool:0,import-from=nas1:import/new-7369a550ff74.qcow2","scsihw":"virtio-scsi-single","serial0":"socket","vmid":101}'
    - call: PUT /nodes/pve1/qemu/101/config
      body: '{"smbios1":"uuid=709b9701-5e3b-4918-8fe3-66e001af5c1b"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/101/resize
      body: '{"disk":"scsi0","size":"4096M"}'
    - call: POST /nodes/pve1/qemu/101/move_disk
      body: '{"disk":"scsi0","target-disk":"unused255","target-vmid":100}'
    - call: PUT /nodes/pve1/qemu/101/config
      body: '{"description":"Holds new disks for VM 100 during its rebuild.\n\npulumi-virt: create origin 71b6aea5\npulumi-virt: create run 8dab0895\npulumi-virt: unfinished destroy stopped\npulumi-virt: unfinished create 68424907d89df943-101"}'
    - call: DELETE /nodes/pve1/qemu/101?purge=0
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"pulumi-virt: unfinished rebuild {\"vmid\":100,\"node\":\"pve1\",\"disks\":{\"scsi0\":{\"origin\":\"image-385c6e09\",\"key\":\"unused255\",\"old\":\"cephpool:vm-100-disk-0\",\"new\":\"cephpool:vm-100-disk-2\"}}}"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"tags":"pulumi-restarting"}'
    - call: POST /nodes/pve1/qemu/100/status/shutdown
      body: '{"timeout":60}'
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"scsi0":"cephpool:vm-100-disk-2"}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"tags"}'
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"delete":"unused0"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: 3de3eda87722f22f
  id: "100"
  inputs: {disks: {scsi0: {image: 'nas1:import/new-7369a550ff74.qcow2', size: 4G, storage: cephpool}, scsi1: {size: 1G, storage: cephpool}}, node: pve1, rebuild: auto}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"3de3eda87722f22f","vmid":100,"node":"pve1","uuid":"d5fec822-eac1-4d0c-8358-4898d7b4c1b2","applied":{"disks.scsi0":"scsi0","disks.scsi1":"scsi1"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single","serial0":"socket"},"volumes":{"scsi0":"cephpool:vm-100-disk-2","scsi1":"cephpool:vm-100-disk-1"},"origins":{"scsi0":"image-385c6e09"}}}'}, addresses: {}, bootOrder: [scsi0], cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, image: 'nas1:import/new-7369a550ff74.qcow2', size: 4G, storage: cephpool}, scsi1: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {}, name: web, node: pve1, onBoot: true, osType: l26, pendingChanges: [], rebuild: auto, scsiController: virtio-scsi-single, serialPorts: {serial0: {device: socket}}, smbios: {uuid: d5fec822-eac1-4d0c-8358-4898d7b4c1b2}, status: running, undeclared: [serial0], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-2', scsi1: 'cephpool:vm-100-disk-1'}}
