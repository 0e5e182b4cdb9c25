- writes:
    - call: POST /nodes/pve1/qemu/9000/clone
      body: '{"description":"pulumi-virt: unfinished create 4f559ffd29f849b0-100","full":1,"name":"web","newid":100,"storage":"local-lvm"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"net0":"virtio=BC:24:11:72:AB:2C,bridge=vmbr0","smbios1":"uuid=c5aaa1af-47cd-433f-a1c0-d171c770fafa"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/resize
      body: '{"disk":"scsi0","size":"6144M"}'
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"scsi1":"nas1:1"}'
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"ide0":"none,media=cdrom"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"boot":"order=scsi0","cipassword":"for-tests","ciuser":"admin","cores":"4"}'
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zcb2/bxh3A8ZP3YIU6F0PT9U/6B4SWPQstikfRpII+0CQmkxFLhMn8aY
        ctOB4pi7UkCiblrHswtHu8l9H3UPTJXk2fFnsJGyQ5yZytkbsNyZp8P4B9PPLufmfZwO94
        MGmaWqaWJR2tPTuR7XVt35aeb7cd27fclquV325pvy2lm9pSZtJKEun6ct9p7dZ7xbzK5p
        XZz8tFUeZVXsw7xrg4nZmpqtQNY65m2ccNvWnV2K3v1vOy2K0/p7CTTJ+Uy5mppsfFaV5N
        ZusZlBNlt93nPYl16ES32lmSKifJstRLVNtXTuIklvSlu6/GcuxKbXutdOxpL/WlTsduIn
        1lO26qLaelntekx/k0Wx01bhiPDj9unOWnlVlmWWq2LMscp5m2Lc8yvdTVLe34nkrHqt1O
        9vKyaDwJFH++yDqGWiymuVarcM1CV1llltVppmarD0UAAAAAAAAAAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAABR6/Utq1Xb2k7nqarU9vE+vFA8I64QtdWX
        eO01Ud+cqv/iyeW3V98a4sqmduVsZ1XsnP3pZ++/7nwodh73f8VNqmpRdprN47yaLJM9Xc
        yaaV6ejMvmcWFujl70FF8mtmVZVstqWWtu+z85wR8tgP8TO5fM/0KLXKRCiUo8cxXwKP//
        qhk8c7h/l//ff3L5A7HO/1c3tavfbspvyf9PmYhKVGIhStERTdEUxyIXlZiIpUjEntCiED
        PRFKnIRSlOxFiU6zaFMC+cw+WQ/wG8RP5+2fwPAABeGn/ZuscehT+t/fVvIrx/vfZdd9Wk
        +93OpsvO9w0a37xae+N8nItFL/ig9tam0VuPWn/zqJhsm0vtfzOJL8Q7mybvnO9RBOcXzv
        clXj8M4u6Dfjfeu9FaRfzqy9WVL786XyX9y2KptjXi8PCNmphllTJTVakvxLubDu9+tCk/
        eir+nSg4+gHxdy4Xf1lmp+v4fxbvbTq89/Wm/Pqp+HeDYX909KB/yfg/uUT8n9fEWTZPi8
        0Mvu93BgB4XoKjb2r1we9rgyAIHoQt27Pj3wTGqmasa0Z4NIpHvdHt1cHdQT+IjOhOGI6O
        YuPm6MgIR9HgvnFzcDswok+iODg0ouCwO4wHvWgvvB10o8DojYZxtxcbj8eN4u6w3z3qR0
        Y/CLtH8WEwjK8b4SDqdePuve4n143hwXXjTtRdR1h128wkCoPe4Oag140Ho+Hei/7gAAD4
        Eaut77nZ/wcA4FWyzvxXWAAAAPAqyedlpeY6M/O0YzTOZmbLssxxmmnb8qxGfVpoNTUnRV
        nN1SzrGI2HWdKoP11/0T8EAAD4QX6pp8UyNXUxH+fH9YXSJ+o4KzvGb4/z6nckdgAAXkoX
        8/+yzE47dcM4v7lX6SyfN+qGMVHlJEsfLFRZPkw7RuOaey3c796SvQPnzv17/eG90L4mT/
        qD0Avi9O6tz8Iw/XVznsgDf3l7EPScfH7yqbyp9ORh8rm3dMKD/mcDf3HsR+UskpN7fzz0
        TqbuTN5PvKkfF+XerT8s++6BN/jUWkWfFvrkceyxmpYZCxMAAP4b29+xs7VFzdnyPN2bYi
        ay9YuDzMevEHK2PAP3pliKUmTi9J/6eFueW3tbnIlMzEUqigv9AADARbV1duff/wAAeJWs
        M/9VFgAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAG
        zs1k1Ty9SypKO1Zyeyva7t29Lz7bZj+5bbcrXy2y3tt6V0U1vKTFpJIl1f7jst09yt/yMA
        AP//bh/8bdJiAQA=
      upload: multipart/form-data; boundary=c3d0034cc82b35c3d0072389254290616ca951c95336d233e30bb3693741
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"ide0":"nas1:iso/virt-seed-100-fdec2080-8d6c1c498adfa55b.iso,media=cdrom"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"boot":"order=scsi0"}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: 75925ad2bda1d8fe
  id: "100"
  inputs: {clone: {name: debian-12}, cloudInit: {password: {(secret): for-tests}, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cores: 4, disks: {scsi0: {size: 6G, storage: local-lvm}, scsi1: {size: 1G, storage: nas1}}, node: pve1}
  outputs: {__virt: '{"version":1,"record":{"cluster":"75925ad2bda1d8fe","vmid":100,"node":"pve1","uuid":"c5aaa1af-47cd-433f-a1c0-d171c770fafa","macs":["c2c6abe9315037ca"],"applied":{"cloudInit.password":"cipassword","cloudInit.user":"ciuser","cores":"cores","disks.scsi1":"scsi1"},"baseline":{"agent":"1","boot":"order=scsi0","cores":"2","ide0":"cephpool:vm-9000-cloudinit,media=cdrom","memory":"2048","net0":"virtio,bridge=vmbr0","ostype":"l26","scsi0":"cephpool:base-9000-disk-0,size=4G","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"local-lvm:vm-100-disk-0","scsi1":"nas1:100/vm-100-disk-0.raw"},"cloudInitSlot":"ide0","seed":"nas1:iso/virt-seed-100-fdec2080-8d6c1c498adfa55b.iso","seedPlaces":["pve1/nas1"]}}', addresses: {}, agent: true, bootOrder: [scsi0], clone: {name: debian-12}, cloudInit: {password: {(secret): for-tests}, slot: ide0, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cores: 4, currentNode: pve1, disks: {scsi0: {format: raw, size: 6G, storage: local-lvm}, scsi1: {format: raw, size: 1G, storage: nas1}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:72:AB:2C'}, memory: 2G, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:72:AB:2C', model: virtio}}, node: pve1, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, smbios: {uuid: c5aaa1af-47cd-433f-a1c0-d171c770fafa}, status: running, vmId: 100, volumes: {scsi0: 'local-lvm:vm-100-disk-0', scsi1: 'nas1:100/vm-100-disk-0.raw'}}
