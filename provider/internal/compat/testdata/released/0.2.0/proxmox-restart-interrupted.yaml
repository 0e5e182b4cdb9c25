- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0;net0","ciuser":"admin","cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run e5745b4e\npulumi-virt: unfinished create 4f559ffd29f849b0-100","ipconfig0":"ip=dhcp","name":"web","net0":"virtio,bridge=vmbr0","onboot":"1","ostype":"l26","scsi0":"cephpool:1","scsihw":"virtio-scsi-single","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"net0":"virtio=BC:24:11:03:A4:FB,bridge=vmbr0","smbios1":"uuid=8c2dce59-1079-4125-8d7d-3f895abe2f1e"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"cipassword":"for-tests"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run e5745b4e\npulumi-virt: unfinished seed pve1/nas1\npulumi-virt: unfinished create 4f559ffd29f849b0-100"}'
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zc227byBnA8ZFboIFaL4rNdg9J2hJKehfaFE86BFtAK9GN2thSJNk5FK
        3Bw1BiLZGKSFlIL4pNL3rVx9iX2Ju+0aIvsEALiXZcu9mVtyiS1v7/DJunmfnGhIBvOCKp
        qrpZ9cKqpwWGYVm2a9tWrRKGri11aXlG4Ou6Feg1L7Rrvl6teZXQ8DTDqnh6VeqbxWYSZz
        LO1FaUTpM0yqIkrithMpuogZu5D5TYnchPS35eqrRZ3CxGabJZfEthR9I/SucT1R0Pk1mU
        jSarHqQjV7fst92JVWi/bLjSrVUCwzcM3dR13yxbVcswAt/2DVP3qoFZtcuhFeh2aCwj27
        Wqp5vS9C3Lf3udDqOxXK6VHiinq5+WjqNZpqZSBmpZ09TQKkvNMiuqrBg1u2bYtuZ5nmWY
        W1GalM4CDV5OZV1xp9Nx5LvLcNuJn8lMTbOZdCfLkyIAAAAAAAAAAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIAoNFuaVi6sLedHgZu5yjc6Lfezc4tviStE
        YfkrbtwQxXxX8Sdnhz9c/imJm/nWza83louNr//0o5/fsO+Ijdf1r7lRlk3T+vb2MMpGc2
        /LTybbQZQehen2MFHztXfdxatE1zRNK2tlbaVc+U928KEF8D9i45L5X/giEoFwRSZcobzh
        58Rp/v/FtvOtzb0p/985O/xTscr/t/Ot26VVBwsl8v8FI5GJTExFKupiW2yLoYhEJkZiLj
        yxJXyRiInYFoGIRCqORCjSVZlEqOf24XLI/wCukH9cNv8DAIAr469r59j73R8U/vZ30X16
        v/BVY1mk8dVGXmXjmxod7NwqvHfSzvlF07lT+CAv9MFp6S9PF6N1fSn8dzrxufgoL/LRyR
        yFc3LgZF7ih7vOoHHYagy2HpSXEb94tTzy6ouTUdK/DZYKayPu7b5XEBOZuWrgZu5fxMd5
        hY9f5ctXF+LvOYMnnd5vDi8Zf+MS8W8WRCyzRTI7Uv0kDqOh+Fx8klf75HTO5kIv9vtO7z
        uche9d7izMUzlbnYU/i1t5hVt389mduxfiHzh7rU7vsHXJ+N+/RPwfF8SxjIMk78EbPzYA
        cE04vS8LxfbvC23HcQ67Zb2qDx46ynJLWW0p3V5n0Gl2Hi1XDtotp6/097vdTm+g7HR6Sr
        fTbz9VdtqPHKX/rD9wdpW+s9vYG7Sb/a3uI6fRd5RmZ2/QaA6U1+32B429VqPX6istp9vo
        DXadvcF9pdvuNxuDxpPGs/vK3q/vK/v9xirCslrek37XabZ32s3GoN3Z23rXJw4AgP9jhd
        U1N/P/AABcJ6vMf5MBAAAA10kUp5kb+1KNgrpSOp6oZU1TQ6ssNcuslIrjxHfH6ihJs9id
        yLpSWkivVLy4/a7/CQAA8J0cy1kaJXFdKRfz+8LqRUVRlezldJndp6OXaeS741JRURTlJO
        XLbKTlOyauf+gGwUymaV0peX5dN+vlcl0z6q5ZD728UDr3Ypml9WL+ooDXbQcjf2oydgAA
        4B2464+TeXByT3hx6vpH7lCmdeW3wyj7HckZAIAr6Xz+D18E8emk/sSN3aE8lJl/OErSLK
        0r2Wwui/Np4GZydTl/8kBZfmW/GMn47Bq/5CVJpsZyoZ5+wVA6f6xUnKdytmoln1Vwg0kU
        LwuN3HQkg8Opm6aLoK6U7tn3ms3G8yfOZ589e/hkt/nY3r934OtR9+DF7otFXx49n7sPo8
        flLe2p2TtIzW67tfPMdv4wbg390eK4YqThgTn0Fo9flA86j9L+M+Nxo7b/wox20sUo+eO+
        Pn8+qfyqr+lby+jjxD96HTt0x6lkEAQAuHrWv2NvbYmCueZ5+vfFRMjViwPV168Q/OWaZ+
        DviHhVZyESMRNHQl29zC4WoYjEUJhrnl1/X8xFKqSY/UvE6prnzT8Ux0KKWASriGf1AAC4
        egqr7M7t/wAAXCerzH+bAQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAAALnNoqrqZtULq54WGIZl2a5tW7VKGLq21KXlGYGv61ag17zQrvl6teZV
        QsPTDKvi6VWpq+pm8Z8BAAD//w77GKvSagEA
      upload: multipart/form-data; boundary=248bf8b0d33556a66597ffa6e2e5b3dc225d29bf69c289b7f3b0357b28e2
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"ide2":"nas1:iso/virt-seed-100-f51e0547-e739693660bbb534.iso,media=cdrom"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"boot":"order=scsi0;net0"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run e5745b4e\npulumi-virt: unfinished create 4f559ffd29f849b0-100"}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: 9b5d2eaa0b220467
  id: "100"
  inputs: {cloudInit: {password: {(secret): for-tests}, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, disks: {scsi0: {size: 1G, storage: cephpool}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"9b5d2eaa0b220467","vmid":100,"node":"pve1","uuid":"8c2dce59-1079-4125-8d7d-3f895abe2f1e","macs":["ab41c0b0c38e455f"],"applied":{"cloudInit.password":"cipassword","cloudInit.user":"ciuser","disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"cephpool:vm-100-disk-0"},"cloudInitSlot":"ide2","seed":"nas1:iso/virt-seed-100-f51e0547-e739693660bbb534.iso","seedSize":92170,"seedPlaces":["pve1/nas1"]}}'}, addresses: {}, bootOrder: [scsi0, net0], cloudInit: {password: {(secret): for-tests}, slot: ide2, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:03:A4:FB'}, name: web, nics: {net0: {bridge: vmbr0, ipv4: dhcp, mac: 'BC:24:11:03:A4:FB', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, smbios: {uuid: 8c2dce59-1079-4125-8d7d-3f895abe2f1e}, status: running, undeclared: [], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"cores":"2"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"pulumi-virt: restart fallback cores=","tags":"pulumi-restarting.2d68ca2f"}'
    - call: POST /nodes/pve1/qemu/100/status/shutdown
      body: '{"timeout":60}'
  generated:
    cluster: 9b5d2eaa0b220467
  id: "100"
  inputs: {cloudInit: {password: {(secret): for-tests}, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, disks: {scsi0: {size: 1G, storage: cephpool}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"9b5d2eaa0b220467","vmid":100,"node":"pve1","uuid":"8c2dce59-1079-4125-8d7d-3f895abe2f1e","macs":["ab41c0b0c38e455f"],"unfinished":true,"applied":{"cloudInit.password":"cipassword","cloudInit.user":"ciuser","cores":"cores","disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"pending":["cores"],"volumes":{"scsi0":"cephpool:vm-100-disk-0"},"cloudInitSlot":"ide2","seed":"nas1:iso/virt-seed-100-f51e0547-e739693660bbb534.iso","seedSize":92170,"seedPlaces":["pve1/nas1"]}}'}, addresses: {}, bootOrder: [scsi0, net0], cloudInit: {password: {(secret): for-tests}, slot: ide2, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cores: 2, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:03:A4:FB'}, name: web, nics: {net0: {bridge: vmbr0, ipv4: dhcp, mac: 'BC:24:11:03:A4:FB', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [cores], restartGroup: front, scsiController: virtio-scsi-single, smbios: {uuid: 8c2dce59-1079-4125-8d7d-3f895abe2f1e}, status: running, undeclared: [], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
  failed: true
