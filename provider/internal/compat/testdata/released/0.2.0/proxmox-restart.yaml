- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0;net0","ciuser":"admin","cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run 786a42fe\npulumi-virt: unfinished create 4f559ffd29f849b0-100","ipconfig0":"ip=dhcp","name":"web","net0":"virtio,bridge=vmbr0","onboot":"1","ostype":"l26","scsi0":"cephpool:1","scsihw":"virtio-scsi-single","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"net0":"virtio=BC:24:11:E3:97:4F,bridge=vmbr0","smbios1":"uuid=1b8eceab-00cb-4fc2-80fd-0625fffd9c0f"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"cipassword":"for-tests"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run 786a42fe\npulumi-virt: unfinished seed pve1/nas1\npulumi-virt: unfinished create 4f559ffd29f849b0-100"}'
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zcb2/bxh3A8ZM3YIU2F0PT9U+SbYSSPQttUiIlWkEHqBKzKI0lTZKbdM
        NmHHknibBEKiJlI30wNHuwR3sZfRN9sndU7A0U2CDRThYvrdxhSDb7+wlikse7+50JAb/j
        WaRphlbgaEdKaVe9kR3WKqHnStdSSiqrbNU8TznKkzXPcWtVGYSWClbFtnYrXrBdbCZxpu
        PMbEXpPEmjLEriujFKFjNTyUzeNWI50x+VwrxWabu4XYzSZLv4msJOdHiULmemnI6TRZRN
        ZusRpBNZdquvexDr0I5We9rTnlQ1qXQQ1jylyhVXV0au69Zs5Va9mtpzR3uVimXbKqha5U
        DtVVx75O5VQvu1DXoUTfVqr3TXONv9qHQcLTIz1VqZtmWZe47nVZygZgZe2a16TkW6FaXd
        itqJ0qT0ItDw6VzXDTmfT6NQrsLtJmGmMzPNFlrOVhdFAAAAAAAAAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAUWi2LMsubKwXRkpm0vhWZ/V+8dLmO+IK
        UVj9F2+9JYp5UfFnL06/t/pREtfyo2vfbK02W9/86Se/fKt6U2w9b3/FTbJsntZ3d8dRNl
        kGO2Ey21VRejRKd8eJme+96SFeJmXLsizbsq01u/afFPChBfA/YuuC+V+EIhJKSJEJKYxX
        /Dt1lv9/tet/Z3evyv83X5z+uVjn/xv50Y3SeoCFEvn/nInIRCbmIhV1sSt2xVhEIhMTsR
        SB2BGhSMRM7AolIpGKIzES6bpOIsyXynAx5H8Al8g/Lpr/AQDApfHXjWvsg96PCn/7u+g9
        vlP4urGq0vh6K2+y9W2dDu9dL7x92s/Lm6Z/s/BuXunds9pfnW0mm8ZS+O8M4gvxfl7l/d
        M1Cv/0xOm6xI/3/WHjsNUY7ty1VxG/fLY68+zL01nSv02WChsjdvbfLoiZzqSpZCb/Ij7I
        G3zwLN8+Oxe/4w8fdfufHF4w/tYF4l8riFhnJ8niyAyTeBSNxRfiw7zZh2drNudGcTDw+9
        /jKvzgYldhmerF+ir8WVzPG1y/la/u3DoX/1O/0+r2D1sXjP/DC8T/aUEc61gl+Qhe+bEB
        gCvC739VKLb/WGj7vn/Ys8teeXjfN1ZHxvrI6PW7w26z+3C182m75Q+MwUGv1+0PjXvdvt
        HrDtqPjXvth74x+Gww9PeNgb/f6AzbzcFO76HfGPhGs9sZNppD43m/g2Gj02r0WwOj5fca
        /eG+3xneMXrtQbMxbDxqfHbH6Dy4YxwMGusIq2b5SAY9v9m+1242hu1uZ+dNXzgAAP6PFd
        b33Kz/AwBwlawz/zUmAAAAXCVRnGYyDrUZqbpROp6ZtmWZe47nVZygVipOk1BOzUmSZrGc
        6bpROtFBqXj++E3/EgAA4Hs51os0SuK6YRfz74XVi4ZhGtnT+Sq7zydP0yiU01LRMAzjNO
        XrbGLlBTMZHkqlFjpN60YpCOtlp27bdV2p79XqziivlC6DWGdpvZi/KOB532oSzh3mDgAA
        vAG3wmmyVKffCS/OZXgkxzqtG78fR9kfSM4AAFxKL+f/0RMVny3qz2Qsx/pQZ+HhJEmztG
        5ki6UuLudKZnp9O3/6QFl+Z38y0fGLe/xSkCSZGesT8+wPDKWXz5WKy1Qv1r3kqwpSzaJ4
        VWki04lWh3OZpieqbpRuV2877ceVSvlBu3bQ7XZa+7+9fXQyl+N9697CbrWmR9Hxsv1kOG
        1/7t9vVD8efHzfj2eD0clA9R/c74xOnGio7J2dKAvuT1Wn+chrHzwMO87v/N88Pm4dfLJc
        6Cejce3zyF5Fnybh0fPYIzlNNZMgAMDls/kdextrFJwNz9O/I2ZCr18caD5/heCvNzwDf1
        PE6zYnIhELcSTM9cvsYjESkRgLZ8Oz6++IpUiFFot/iehteN78PXEstIiFWkd80Q4AgMun
        sM7ufP0fAICrZJ35bzABAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAgt100zdAKHO1IKe2qN7LDWiX0XOlaSkllla2a5ylHebLmOW6tKoPQUsGq
        2NZuxQtMc7v4zwAAAP//O3S2XdJqAQA=
      upload: multipart/form-data; boundary=c0b4e4aaa168f1c73c85a50ddad020788d4d8a784576abc0db02071e538b
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"ide2":"nas1:iso/virt-seed-100-948834b7-b8256843a53de53d.iso,media=cdrom"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"boot":"order=scsi0;net0"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run 786a42fe\npulumi-virt: unfinished create 4f559ffd29f849b0-100"}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: 62cb72c8e4596cc0
  id: "100"
  inputs: {cloudInit: {password: {(secret): for-tests}, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, disks: {scsi0: {size: 1G, storage: cephpool}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"62cb72c8e4596cc0","vmid":100,"node":"pve1","uuid":"1b8eceab-00cb-4fc2-80fd-0625fffd9c0f","macs":["6f8b35d121eed483"],"applied":{"cloudInit.password":"cipassword","cloudInit.user":"ciuser","disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"cephpool:vm-100-disk-0"},"cloudInitSlot":"ide2","seed":"nas1:iso/virt-seed-100-948834b7-b8256843a53de53d.iso","seedSize":92170,"seedPlaces":["pve1/nas1"]}}'}, addresses: {}, bootOrder: [scsi0, net0], cloudInit: {password: {(secret): for-tests}, slot: ide2, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:E3:97:4F'}, name: web, nics: {net0: {bridge: vmbr0, ipv4: dhcp, mac: 'BC:24:11:E3:97:4F', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, smbios: {uuid: 1b8eceab-00cb-4fc2-80fd-0625fffd9c0f}, status: running, undeclared: [], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"cores":"2"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"pulumi-virt: restart fallback cores=","tags":"pulumi-restarting.2d68ca2f"}'
    - call: POST /nodes/pve1/qemu/100/status/shutdown
      body: '{"timeout":60}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description,tags"}'
  generated:
    cluster: 62cb72c8e4596cc0
  id: "100"
  inputs: {cloudInit: {password: {(secret): for-tests}, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cores: 2, disks: {scsi0: {size: 1G, storage: cephpool}}, nics: {net0: {bridge: vmbr0}}, node: pve1, restartGroup: front}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"62cb72c8e4596cc0","vmid":100,"node":"pve1","uuid":"1b8eceab-00cb-4fc2-80fd-0625fffd9c0f","macs":["6f8b35d121eed483"],"applied":{"cloudInit.password":"cipassword","cloudInit.user":"ciuser","cores":"cores","disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"cephpool:vm-100-disk-0"},"cloudInitSlot":"ide2","seed":"nas1:iso/virt-seed-100-948834b7-b8256843a53de53d.iso","seedSize":92170,"seedPlaces":["pve1/nas1"]}}'}, addresses: {}, bootOrder: [scsi0, net0], cloudInit: {password: {(secret): for-tests}, slot: ide2, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cores: 2, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:E3:97:4F'}, name: web, nics: {net0: {bridge: vmbr0, ipv4: dhcp, mac: 'BC:24:11:E3:97:4F', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], restartGroup: front, scsiController: virtio-scsi-single, smbios: {uuid: 1b8eceab-00cb-4fc2-80fd-0625fffd9c0f}, status: running, undeclared: [], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
