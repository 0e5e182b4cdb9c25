- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0;net0","ciuser":"admin","cpu":"x86-64-v2-AES","description":"pulumi-virt: unfinished create 4f559ffd29f849b0-100","name":"web","net0":"virtio,bridge=vmbr0","onboot":"1","ostype":"l26","scsi0":"cephpool:1","scsihw":"virtio-scsi-single","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"net0":"virtio=BC:24:11:38:97:27,bridge=vmbr0","smbios1":"uuid=878ef54c-4305-425a-87d3-236f2a2d8d0b"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"cipassword":"for-tests"}'
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zcb2/bxh3A8ZP3YIU6F0PT9U/6B4SWPQstUpQoSkEfEBKDKLElQaJTJ8
        MWHMmjxVkSNZGynSdDu8d7GX0PRZ/s1fRpsZewQaKTzNkauduQrMn3A9jHI+/ud5YN/I4H
        k7puqMixzEAalmXUWrEjm6aMHRnWnVbdbgZxS5mhkmHDsaK6HRlWYNi2sq0oUIG9W+6k81
        zNc72bZIs0S/Iknbe1OF3O9Ejm8pY2lzP1eSUsWlV2y7vlJEt3yy8p7ESFJ9lqpsvpcbpM
        8slsM4NsImsN+2VPYhPajiwZRmG9ZdVCq9msNRxTGa3IcEwrbgWmoUyl6rWaZVtRLWyquu
        MYrUgZYWw4Vs2JzJc16TiZqvVR5Zb25PDzymmyzPVMqUg3DUNvOK3YjhumbkkzVE6raTeV
        VQvq9b0kSyvPAvmPF6qtycVimoRyHa6ahrnK9SxfKjlbfygCAAAAAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAACIUqdrGGZpa7swiWQut4/36aXiBXGF
        KK2/xFtviXJxqvyrZ5ffX3+riGtF7drpzrrYOf3TLz5+u/6p2Hna/w03yfNF1q5Wj5N8sg
        r2wnRWjZLsJM6qx6leHL3qKb5OaoZhGKZhGoXGf3KCP1oA/yd2rpj/RSgSEQkpcvHCVcCT
        /P+bqvfC4f5d/v/42eVPxCb/Xy9q178ryu/I/8+ZiFzkYiEy0RZVURXHIhG5mIiVCMSeCE
        UqZqIqIpGITJyIWGSbNqnQL53D1ZD/AbxG/n7V/A8AAF4bf9m6xz4e/rz017+J4dHN0vfu
        uon7/U7RZeeHBvVvXy+9czHO5aLjfVJ6r2j03pPW3z4pJtvmUvrfTOJL8UHR5IOLPQrv4s
        LFvsTbB57vPuq6/t4tcx3x66/WV776+mKV9C+LpdLWiP2Dd0pipnKpRzKXX4oPiw4fflaU
        nz0X/3DsjX5E/J2rxV9larmJ/2fxUdHho2+K8pvn4t/3+t3B6FH3ivF/doX4vyyJUzWP0m
        IGP/Q7AwC8LN7o21K59/tSz/O8R0Oz5tT8O562rmmbmjYcDfxBZ7C/Prjf63pjbXw4HA5G
        vnZ7MNKGg3HvSLvd2/e08YOx7x1oY+/A7fu9znhvuO+5Y0/rDPq+2/G1p+OOfbffdUfdsd
        b1hu7IP/D6/k1t2Bt3XN/9wn1wU+vfvakdjt1NhHW3Yibjodfp3e51XL836O+96g8OAICf
        sNLmnpv9fwAA3iSbzH+NBQAAAG+SZJ7lch4qPYnaWuV0ppuGoTecVmzHDbNSnqahnOqTNM
        vncqbaWuVMBZXy8/VX/UMAAIAf5dfhNF1FepjO4+S4vJDhiTxWWVv77XGS/47EDgDAa+ly
        /l9latkua9rFzb2MZsm8Uta0icwmKnq0kFl2FrW1yg37xujeaHT73uiu6909PHK7d27Io/
        6Dmns2msbWeXXZW7bq44fLE+9scR58Yallfmg97rTOH0p3dTSf5w9W+3eihf1YBvfuRw/P
        je7ydL/XPN87ie47M/Ps2P/jH7Km0zfX0adpePI0diynmWJhAgDAf2P7O3a2tijVtzxP96
        6YCbV5cZD+9BVC9S3PwL0rViITSiz/qY+z5bm198WpUGIuIpFe6gcAAC4rbbI7//4HAMCb
        ZJP5r7MAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
        CgsFvWdUNFjmUG0rAso9aKHdk0ZezIsO606nYziFvKDJUMG44V1e3IsALDtpVtRYEKbF3f
        Lf8jAAD//zsBfRXSYgEA
      upload: multipart/form-data; boundary=0ed831ba033029f8a71af8ac489467bf9e1ceac583d46d03b066e63dbeb6
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"ide2":"nas1:iso/virt-seed-100-589f6f51-3a1ce89767e32b44.iso,media=cdrom"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"boot":"order=scsi0;net0"}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: a1d6e6bafb7ecc71
  id: "100"
  inputs: {cloudInit: {password: {(secret): for-tests}, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, disks: {scsi0: {size: 1G, storage: cephpool}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: '{"version":1,"record":{"cluster":"a1d6e6bafb7ecc71","vmid":100,"node":"pve1","uuid":"878ef54c-4305-425a-87d3-236f2a2d8d0b","macs":["6eed436b6e52e11b"],"applied":{"cloudInit.password":"cipassword","cloudInit.user":"ciuser","disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"cephpool:vm-100-disk-0"},"cloudInitSlot":"ide2","seed":"nas1:iso/virt-seed-100-589f6f51-3a1ce89767e32b44.iso","seedPlaces":["pve1/nas1"]}}', addresses: {}, bootOrder: [scsi0, net0], cloudInit: {password: {(secret): for-tests}, slot: ide2, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:38:97:27'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:38:97:27', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, smbios: {uuid: 878ef54c-4305-425a-87d3-236f2a2d8d0b}, status: running, vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"cores":"2"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"tags":"pulumi-restarting.2d68ca2f"}'
    - call: POST /nodes/pve1/qemu/100/status/shutdown
      body: '{"timeout":60}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"tags"}'
  generated:
    cluster: a1d6e6bafb7ecc71
  id: "100"
  inputs: {cloudInit: {password: {(secret): for-tests}, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cores: 2, disks: {scsi0: {size: 1G, storage: cephpool}}, nics: {net0: {bridge: vmbr0}}, node: pve1, restartGroup: front}
  outputs: {__virt: '{"version":1,"record":{"cluster":"a1d6e6bafb7ecc71","vmid":100,"node":"pve1","uuid":"878ef54c-4305-425a-87d3-236f2a2d8d0b","macs":["6eed436b6e52e11b"],"applied":{"cloudInit.password":"cipassword","cloudInit.user":"ciuser","cores":"cores","disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"cephpool:vm-100-disk-0"},"cloudInitSlot":"ide2","seed":"nas1:iso/virt-seed-100-589f6f51-3a1ce89767e32b44.iso","seedPlaces":["pve1/nas1"]}}', addresses: {}, bootOrder: [scsi0, net0], cloudInit: {password: {(secret): for-tests}, slot: ide2, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cores: 2, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:38:97:27'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:38:97:27', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], restartGroup: front, scsiController: virtio-scsi-single, smbios: {uuid: 878ef54c-4305-425a-87d3-236f2a2d8d0b}, status: running, vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
