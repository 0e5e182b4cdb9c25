- writes:
    - call: POST /pools
      body: '{"comment":"pulumi-virt: unfinished create 68028740b95bf109-0","poolid":"team"}'
    - call: PUT /pools
      body: '{"comment":"The team''s.","poolid":"team"}'
  generated:
    cluster: 6acb7b4e42b5bda6
  id: team
  inputs: {comment: The team's.}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"6acb7b4e42b5bda6","textApplied":true}}'}, comment: The team's., name: team}
- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zWTarbMBDA8a4NvoPxXu1Y0shSQlbtEXqBkTSTiMYf2GpLb1+SUt4BHm
        Tz/FvNQjB/tBqlJBvr45iiRRj1wAG9hezIAY7OA1kgTCbk0bJEBIrOACTRIt60zddlrjxX
        9a3s67KXWpb51MmyTSpTpXM308SXPv171bdN25RpXbbaNi/afOP0Y/85Kbpfl63U2/SM2G
        +k0b064rmakQCIQggDJU/IbAYI3trsLSGiNzFrwFFTNiIpWz0GLSYZFwdvKL8qWsqdH1N/
        7v6Pl/5X2apaec5lvqoQWUYSy+KsA8zKAdIAgyj2IWhWmWOhWTljdfRG0EX8vNHv/i3h+5
        +VTx2t670keoR8WVLlqva6MU2P7/p0OBwOh8Phw3nvuaNU2/wNAAD//y/qqfDlCgAA
      upload: multipart/form-data; boundary=fd348b7cb450721e95840d6a6057680a40a5c39d74efb50ab6300cf2ff83
    - call: POST /nodes/pve1/storage/nas1/download-url
      body: '{"content":"import","filename":"debian-6342b83f56b5.qcow2","url":"https://images.test/debian.qcow2"}'
    - call: DELETE /nodes/pve1/storage/nas1/content/nas1:import%2Fvirt-pending-9bef7af4ef64605d-605a101f-e8992e-debian-6342b83f56b5.raw
  generated:
    cluster: 6acb7b4e42b5bda6
  id: nas1:import/debian-6342b83f56b5.qcow2
  inputs: {storage: nas1, url: 'https://images.test/debian.qcow2'}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"6acb7b4e42b5bda6","holder":"IKOY23AYKOFJ4FJGOZIRXP5M2A","volume":"nas1:import/debian-6342b83f56b5.qcow2","copies":{"*":367001600},"source":"bb22f8fa4a24e5f4"}}'}, size: 350M, storage: nas1, url: 'https://images.test/debian.qcow2', volume: 'nas1:import/debian-6342b83f56b5.qcow2'}
- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+yWPW7jMBCFtxagOwjquSv+DEXacLU5Qi4w4gxtIpIoSHSA3D6wgyBFyg
        Buoq96xQPeh6lGCI3SsDfAMDgvnXLWIjqyFnUXLEAkVlINFmQkH5Rzw9B3TKHvu1hX//Nc
        eC7iKW1L3lJJeT40Ma+TICx4bGac+NSGj1ZbV3WVtlxXD5q9cHjZrpPA8ZzXVC7T3WC7oA
        L7aIn7NAN2HaL3XmJwCMxadt4ZQ84gADg9kOqgV0g6xkBG9V5FHbQdpNNIj5KOaeRbao/N
        Zzy1r2ktYuGZ0nwWFshJlEoGBwoRxUBSGiWNiBKsRnFvhzFfKc2pfO9L0KQRufesVOzhb9
        py++X3/LbwocFlGVPAm+W/HAoXsZWVcbrd8s/Ozs7Ozs7Or+Onv5AQdfUeAAD//0yvK9n/
        CgAA
      upload: multipart/form-data; boundary=3a14e945e5b89182866aa8d66a30c655fde212b651fd9c288bb70edc770f
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zcXW/b1hnA8UPvYoE2F0PT9cXLOkJD7kyLryLloBeCRGMaYkmQmKbFsA
        VH5KFF2BIFkXKwm6Hd9T5Gv0Rv9ml6W+wjbJBoJ3PWVN4QOJn9/wXxOeQ5h88D2cBDH5g0
        DNuNLct3pWmrVNqumTQT3zFdz3bcZtP2Vew0TT9IWl4aqyRQThLELen5nulbzm6tk89LNS
        +NblYs8iIrs3x+qKf5cmYkspSP9Lmcqc/qcTWrvlvbrWVFvlu7obBTFZ8Wq5khz07yZVZO
        Z5sMiqm0veZNJ7EJ7aSBa7qWr7zAlIkf+E4a+HYqJ6ZMJ6mnJs1JS8l0MvHcOG4FquU4vm
        pOrNiKE7/pTW4q6TQ7U+te/ZF+2f2sfp4tSyM+y1dJNs9Ko+klgSUt24oDz5ZSGpbnJI6U
        ym8p20597yAr8vrLiNGfF+pQl4vFWRbLddxGHpeqNIpyqeRs/ekIAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAgtE7XNC1t67w4S2Qp9de6nPfr
        K82PxBVCW/8X9+6JWnWq9suXwx+uv9TF/ero/vnOutk5/8vPf3Ov+UDsvFh/x03LclEcNh
        onWTldTQ7ifNZIsuI0LRonuVH13naKt4ltmqZpmZZpmq5ptZz/5QQ/tADeETvXrP8iFplI
        hBSlkEL/gX8XLuv/w0b4o5f7ofr/q5fDD8Sm/u9VR3vfVe131P9XTEUpSrEQhTgUDdEQJy
        ITpZiKlZiIAxGLXMxEQyQiE4U4FakoNnNyYVw5h+uh/gO4Rf553foPAABujb9t3WMfD3+q
        /f0fYvjFvvZ9ez2l/f1OtWTndReNjva09y6uc7XphA+0D6pJH1zO/vaymW7LRXszSXwlPq
        qmfPSwah9eDFzsS/zsOIzaz7rt6OCRtY74zdfrka+/ubhL+o+bJW1rxP7xe5qYqVIaiSzl
        V+LjasHHn1btp6/EfzIOR/9F/J3rxV8VarmJ/1fxSbXgk6dV+/SV+J+H/e5g9Kx7zfg/uU
        b8X2jiXM2TvMrgdd8zAMBNCUffarXen7ReGIbPhpYd2NHvQn19pG+O9OFoEA06g8frzue9
        bjjWx0+Gw8Eo0o8GI304GPe+0I96j0N9/OU4Co/1cXjc7ke9zvhg+Dhsj0O9M+hH7U6kv7
        juOGr3u+1Rd6x3w2F7FB2H/WhfH/bGnXbUftr+cl/v/35ffzJubyKsl1WZjIdhp3fU67Sj
        3qB/8LY/OAAA/o9pm9+52f8HAOAu2VT++9wAAABwl2TzopTzWBlZcqjXz7NlaTS9JLCkZV
        tx4NlSynrtbScJAADeqN/GZ/kqMeJ8nmYntYWMT+WJKg71P5xk5R8p/AAA3EpX6/9qkchS
        FYc1XZ+r8nm+PF13df35VM2rnq4ben2S56UxV8+Ny92D+tUxdgwAAHinbX/HztYZmrvleb
        r3xUyozYuDjBevEHK3PAP3vliJQiix/Lc1wZbn1j4U50KJuUhEfmUdAAC4SttUd/78DwCA
        u2RT+fe4AQAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
        AAoLJbMwzbjS3Ld6Vpq1Tarpk0E98xXc923GbT9lXsNE0/SFpeGqskUE4SxC3p+Z7pW45h
        7Nb+FQAA//9jMGYX22IBAA==
      upload: multipart/form-data; boundary=24c1174a02efa240d6d730452346627ec36078d95fced8e3d8c9a5750713
    - call: DELETE /nodes/pve1/storage/nas1/content/nas1:iso%2Fvirt-pending-65d81a121c852aaa-bd114214-f1563a-virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso
  generated:
    cluster: 6acb7b4e42b5bda6
  id: virt-cloudinit-65d81a121c852aaa
  inputs: {storage: nas1, userData: {(secret): "#cloud-config\npackages: [git]\n"}}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"6acb7b4e42b5bda6","holder":"KIK56MY73IZZUMJ7HDGHAATNV2","volume":"nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso","copies":{"*":90122},"family":"virt-cloudinit-65d81a121c852aaa-","instanceId":"virt-65d81a121c852aaa"}}'}, storage: nas1, userData: {(secret): "#cloud-config\npackages: [git]\n"}, volume: 'nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso'}
- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0;net0","cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run e991ba4e\npulumi-virt: unfinished create 4f559ffd29f849b0-100","name":"web","net0":"virtio,bridge=vmbr0","onboot":"1","ostype":"l26","pool":"team","scsi0":"cephpool:1","scsi1":"cephpool:2","scsihw":"virtio-scsi-single","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"net0":"virtio=BC:24:11:D2:A8:8F,bridge=vmbr0","smbios1":"uuid=e97d19f4-bcdd-4425-b160-231010cf6f69"}'
      byServer: true
    - call: POST /nodes/pve1/qemu/100/firewall/rules
      body: '{"action":"ACCEPT","dport":"22","enable":"1","proto":"tcp","type":"in"}'
    - call: PUT /nodes/pve1/qemu/100/firewall/options
      body: '{"enable":"1"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"tags":"shop"}'
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"ide2":"nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso,media=cdrom"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"boot":"order=scsi0;net0"}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: POST /cluster/ha/resources
      body: '{"sid":"vm:100","state":"started"}'
    - call: POST /cluster/ha/rules
      body: '{"nodes":"pve1","resources":"vm:100","rule":"pulumi-vm-100","strict":0,"type":"node-affinity"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: 6acb7b4e42b5bda6
  id: "100"
  inputs: {cloudInit: {seed: 'nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso'}, disks: {scsi0: {size: 1G, storage: cephpool}, scsi1: {size: 2G, storage: cephpool}}, firewall: {enabled: true, rules: [{action: ACCEPT, destinationPort: "22", protocol: tcp}]}, ha: {nodes: [pve1]}, nics: {net0: {bridge: vmbr0}}, node: pve1, pool: team, tags: [shop]}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"6acb7b4e42b5bda6","vmid":100,"node":"pve1","uuid":"e97d19f4-bcdd-4425-b160-231010cf6f69","macs":["8a4359df24762710"],"applied":{"disks.scsi0":"scsi0","disks.scsi1":"scsi1","firewall.enabled":".enable","firewall.rules":".rules","ha":"","ha.nodes":"","nics.net0":"net0","nics.net0.bridge":"net0.bridge","pool":"","tags":"tags"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"firewall":{},"volumes":{"scsi0":"cephpool:vm-100-disk-0","scsi1":"cephpool:vm-100-disk-1"},"cloudInitSlot":"ide2"}}'}, addresses: {}, bootOrder: [scsi0, net0], cloudInit: {seed: 'nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso', slot: ide2, storage: nas1}, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}, scsi1: {format: raw, size: 2G, storage: cephpool}}, firewall: {enabled: true, rules: [{action: ACCEPT, destinationPort: "22", protocol: tcp}]}, ha: {maxRelocate: 1, maxRestart: 1, nodes: [pve1], state: started}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:D2:A8:8F'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:D2:A8:8F', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], pool: team, scsiController: virtio-scsi-single, smbios: {uuid: e97d19f4-bcdd-4425-b160-231010cf6f69}, status: running, tags: [shop], undeclared: [], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0', scsi1: 'cephpool:vm-100-disk-1'}}
- writes:
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"delete":"scsi1"}'
  generated:
    cluster: 6acb7b4e42b5bda6
  id: "100"
  inputs: {cloudInit: {seed: 'nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso'}, disks: {scsi0: {size: 1G, storage: cephpool}}, firewall: {enabled: true, rules: [{action: ACCEPT, destinationPort: "22", protocol: tcp}]}, ha: {nodes: [pve1]}, nics: {net0: {bridge: vmbr0}}, node: pve1, pool: team, tags: [shop]}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"6acb7b4e42b5bda6","vmid":100,"node":"pve1","uuid":"e97d19f4-bcdd-4425-b160-231010cf6f69","macs":["8a4359df24762710"],"applied":{"disks.scsi0":"scsi0","firewall.enabled":".enable","firewall.rules":".rules","ha":"","ha.nodes":"","nics.net0":"net0","nics.net0.bridge":"net0.bridge","pool":"","tags":"tags"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"firewall":{},"volumes":{"scsi0":"cephpool:vm-100-disk-0"},"kept":{"scsi1":{"volume":"cephpool:vm-100-disk-1","key":"unused0"}},"cloudInitSlot":"ide2"}}'}, addresses: {}, bootOrder: [scsi0, net0], cloudInit: {seed: 'nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso', slot: ide2, storage: nas1}, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, firewall: {enabled: true, rules: [{action: ACCEPT, destinationPort: "22", protocol: tcp}]}, ha: {maxRelocate: 1, maxRestart: 1, nodes: [pve1], state: started}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {scsi1: 'cephpool:vm-100-disk-1'}, macAddresses: {net0: 'BC:24:11:D2:A8:8F'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:D2:A8:8F', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], pool: team, scsiController: virtio-scsi-single, smbios: {uuid: e97d19f4-bcdd-4425-b160-231010cf6f69}, status: running, tags: [shop], undeclared: [], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: POST /nodes/pve1/qemu/100/snapshot
      body: '{"description":"pulumi-virt: unfinished create 170ab202eb6f8ddd-0","snapname":"noon","vmstate":0}'
    - call: PUT /nodes/pve1/qemu/100/snapshot/noon/config
      body: '{"description":"At noon."}'
  generated:
    cluster: 6acb7b4e42b5bda6
    snapshot noon: "946685403"
  id: 100/noon
  inputs: {description: At noon., vmId: 100}
  outputs: {__virt: {(secret): '{"version":1,"record":{"vm":{"cluster":"6acb7b4e42b5bda6","vmid":100,"node":"pve1","uuid":"e97d19f4-bcdd-4425-b160-231010cf6f69","macs":["8a4359df24762710"]},"taken":946685403,"textApplied":true}}'}, description: At noon., hasMemory: false, name: noon, takenAt: "2000-01-01T00:10:03Z", vmId: 100}
