- writes:
    - call: POST /nodes/pve1/qemu/9000/clone
      body: '{"description":"pulumi-virt: create origin 82bb61a5\npulumi-virt: create run 705e0755\npulumi-virt: unfinished create 4f559ffd29f849b0-100","full":1,"name":"web","newid":100,"storage":"local-lvm"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"net0":"virtio=BC:24:11:FC:F0:73,bridge=vmbr0","smbios1":"uuid=1bead87a-16c0-422d-bd21-fdded9aff7a6"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/resize
      body: '{"disk":"scsi0","size":"6144M"}'
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"scsi1":"nas1:1"}'
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"ide0":"none,media=cdrom"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"boot":"order=scsi0","cipassword":"for-tests","ciuser":"admin","cores":"4","ipconfig0":"ip=dhcp"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"pulumi-virt: create origin 82bb61a5\npulumi-virt: create run 705e0755\npulumi-virt: unfinished seed pve1/nas1\npulumi-virt: unfinished create 4f559ffd29f849b0-100"}'
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zc227byBnA8ZFboAu1XhSb7R6StCWU9C60KIqkDsEWUCV6oyaWBIvOoU
        VrDMmRxVgiFZGyN3tRbHrRqz7GvsTe9I0WfYEFWki0k9rNrrxFkbT2/xfEw8PMfGNCwDcc
        i9R126kbpqn8quOEDSO0Gn5lZFWdumP7Vk3ZjqpVrEYQjKpOTVVNQ6pGGIxGji1No7JZbC
        dxpuJM70TpLEmjLEripjZK5lM9lJm8q8Vyqj4pBXmt0mZxsxilyWbxDYUdq+AwXUx1OTlI
        5lE2nq5GkI6laTtvehCr0MowlWUow25U/cCq+XbYUGbNDoPArPm1Rq0hZTUIaoGtRtIKGk
        rZjlXzHbsmbauubPWmBj2KJmq5VbqrnW5+UjqK5pmeKhXqFcPQ/ZoT1qRv63VTVZVd8U3T
        CioNqbaiNCm9CuQ9n6mmJmezSRTIZbhyEmQq09NsruR0eVEEAAAAAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAQhXbHMCqFtfWCKJSZ1L7Vab1fnCm+
        I64QheV/8c47opgfKv7s1ekPlj9K4lq+d+2bjWWx8c2ffvLLd5wbYuNl+ytunGWztFkuH0
        TZeOFvBcm0HEbp4SgtHyR6vvW2h3iZmIZhGBWjYuRl/T85wIcWwP+IjQvmfxGISIRCikxI
        ob3m34nT/P+rsvud3b0u/998dfrnYpX/b+R7N0qrARZK5P9zxiITmZiJVDRFWZTFgYhEJs
        ZiIXyxJQKRiKkoi1BEIhWHYiTSVZ1E6GeO4WLI/wAukX9cNP8DAIBL469r19iHgx8V/vZ3
        MXh8p/B1a1ml9fVG3mTj2zr1tq8X3j3p52zRdm8W3s8rvX9a+6vTYrxuLIX/ziC+EB/mVT
        48WaNwT06crEv8eMf1Wvudlrd1t7KM+OWL5ZkXX57Mkv5tslRYG7G3825BTFUm9VBm8i/i
        o7zBRy/y8sW5+D3Xe9Tfvb9/wfgbF4h/rSBilR0n80M9SOJRdCC+EB/nzT4+XbM5N4q9ob
        v7Pa7CDy52FRapmq+uwp/F9bzB9Vv56s6tc/Efur1Of3e/c8H4P7xA/J8WxJGKwyQfwWs/
        NgBwRbi7XxWK3T8Wuq7r7g8qZt307rnack9b7WmD3b7Xb/cfLDcedjvuUBvuDQb9XU/b7u
        9qg/6w+1jb7j5wteGToefuaEN3p9Xzuu3h1uCB2xq6Wrvf81ptT3vZ79Br9Tqt3c5Q67iD
        1q634/a8O9qgO2y3vNaj1pM7Wu+3d7S9YWsVYdksH8lw4La72912y+v2e1tv+8IBAPB/rL
        C652b9HwCAq2SV+a8xAQAA4CqJ4jSTcaD0KGxqpaOpXjEM3a85YU36dqk4SQI50cdJmsVy
        qppa6Vj5peL5/bf9SwAAgO/lSM3TKImbWqWYfy+sWdQ0Xcuez5bZfTZ+nkaBnJSKmqZpJy
        lfZWMjPzCVwb4Mw7lK06ZW8oOmaTUrleYoaI6MZq2aV0oXfqyytFnMXxTwsu9wHMws5g4A
        ALwFt4JJsghPvhNenMngUB6otKn9/iDK/kByBgDgUjqb/0fPwvh0UX8qY3mg9lUW7I+TNE
        ubWjZfqOJiFspMrW7nTx4oy+/sj8cqfnWPX/KTJNNjdayf/oGhdPZcqbhI1XzVS76qIMNp
        FC8rjWU6VuH+TKbpcdjUSred24/v328/6g7vtbbve8NP9zq3pzvGVjUufyZ3/N4ieDrcu5
        duRfHU7N6P7Z26Zxi/s59VzD31bPDQ8sxef/ibJ87TOPO2689aT7escvrEPvr86NPP08/6
        vXBqGYfGpF8tL6NPkuDwZeyRnKSKSRAA4PJZ/469tTUK1prn6d8TU6FWLw7UX75C8Ndrno
        G/KeJVm2ORiLk4FPrqZXaxGIlIHAhrzbPr74mFSIUS83+JWF/zvPkH4kgoEYtwFfFVOwAA
        Lp/CKrvz9X8AAK6SVea/wQQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAAAIDcZlHXbadumKbyq44TNozQaviVkVV16o7tWzVlO6pWsRpBMKo6NVU1
        DakaYTAaObY0jYqubxb/GQAA///y05Nx0moBAA==
      upload: multipart/form-data; boundary=568022eb366d90d49b1f436865b47e56e7149ccf367e320ae9dcff65a201
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"ide0":"nas1:iso/virt-seed-100-b76d7ab5-82e3e51b224c19ae.iso,media=cdrom"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"boot":"order=scsi0"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"pulumi-virt: create origin 82bb61a5\npulumi-virt: create run 705e0755\npulumi-virt: unfinished create 4f559ffd29f849b0-100"}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: 826c790823043485
  id: "100"
  inputs: {clone: {name: debian-12}, cloudInit: {password: {(secret): for-tests}, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cores: 4, disks: {scsi0: {size: 6G, storage: local-lvm}, scsi1: {size: 1G, storage: nas1}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"826c790823043485","vmid":100,"node":"pve1","uuid":"1bead87a-16c0-422d-bd21-fdded9aff7a6","macs":["32bcce6a68daac8e"],"applied":{"cloudInit.password":"cipassword","cloudInit.user":"ciuser","cores":"cores","disks.scsi1":"scsi1"},"baseline":{"agent":"1","boot":"order=scsi0","cores":"2","ide0":"cephpool:vm-9000-cloudinit,media=cdrom","memory":"2048","net0":"virtio,bridge=vmbr0","ostype":"l26","scsi0":"cephpool:base-9000-disk-0,size=4G","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"local-lvm:vm-100-disk-0","scsi1":"nas1:100/vm-100-disk-0.raw"},"cloudInitSlot":"ide0","seed":"nas1:iso/virt-seed-100-b76d7ab5-82e3e51b224c19ae.iso","seedSize":92170,"seedPlaces":["pve1/nas1"]}}'}, addresses: {}, agent: true, bootOrder: [scsi0], clone: {name: debian-12}, cloudInit: {password: {(secret): for-tests}, slot: ide0, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cores: 4, currentNode: pve1, disks: {scsi0: {format: raw, size: 6G, storage: local-lvm}, scsi1: {format: raw, size: 1G, storage: nas1}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:FC:F0:73'}, memory: 2G, name: web, nics: {net0: {bridge: vmbr0, ipv4: dhcp, mac: 'BC:24:11:FC:F0:73', model: virtio}}, node: pve1, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, smbios: {uuid: 1bead87a-16c0-422d-bd21-fdded9aff7a6}, status: running, undeclared: [net0], vmId: 100, volumes: {scsi0: 'local-lvm:vm-100-disk-0', scsi1: 'nas1:100/vm-100-disk-0.raw'}}
