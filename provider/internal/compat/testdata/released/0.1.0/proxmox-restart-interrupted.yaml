- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0;net0","ciuser":"admin","cpu":"x86-64-v2-AES","description":"pulumi-virt: unfinished create 4f559ffd29f849b0-100","name":"web","net0":"virtio,bridge=vmbr0","onboot":"1","ostype":"l26","scsi0":"cephpool:1","scsihw":"virtio-scsi-single","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"net0":"virtio=BC:24:11:82:C0:42,bridge=vmbr0","smbios1":"uuid=86db5b1a-47c0-4a19-8d76-5d3c74a7be35"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"cipassword":"for-tests"}'
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zcb2/bxh3A8ZP3YIU6F0PT9U/SFYSWPQslkqaoP0EfqBKVabMlTaSTGM
        MWHMmjRVgSDZFS2j4Y2j3ey+h7KPpkr6ZPi72EDRKdZM7WyN2GZIu/H8A+Hnl3v7Ns4Hc8
        mNR1RwYtU9ZDaTXiIDbDKHCU3bJV07ENacpG02zK+MAOnLCu6oY6iKSM6w3bseqxs1/upo
        tcLXK9l2TnaZbkSbpoa3G6nOuRzOVdbSHn6uNKWLSq7Jf3y0mW7pdfUtipCs+y1VyXs9N0
        meTT+XYG2VRadedlT2Ib2okbdRlYrQPLClUzDkKpTGVYrQOn2QhkM1atKLBbSsZG3DgIGq
        24ZTaDg4atrNgxo1bzZU06TmZqc1S5qz05/LiyTpa5nikV6aZh6KHViozYDnSzGbQaZj2O
        VEs2DLtRTbK08iyQ/9m5amvy/HyWhHITrpaGucr1LF8qOd98KAIAAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAIhSt2cYZmlnuzCJZC53j/fzS8UL
        4gpR2nyJN94Q5eJU+WfPLr+7+VYRN4rajfXepthb//Ent960b4m9p/2vuWmen2ftWu00ya
        eroBqm81qUZGdxVjtN9eLoVU/xdWIZhmGYhmkU6v/OCf5oAfyP2Lti/hehSEQkpMjFC1cB
        T/L/L2vuC4f7V/n/1rPLH4pt/r9Z1G5+W5Tfkv+fMxW5yMW5yERb1ERNnIpE5GIqViIQVR
        GKVMxFTUQiEZk4E7HItm1SoV86h6sh/wN4jfztqvkfAAC8Nv68c4/dG/+49Je/ivHDO6Xv
        Opsmne/2ii573zeo379ZeutinMtF1/2w9E7R6J0nrb95Ukx3zaX035nEF+K9osl7F3sU7s
        WFi32JN49cv/Oo1/Grd81NxK++3Fz58quLVdI/LZZKOyMOj94qibnKpR7JXH4h3i86vP9R
        UX70XPxjz538gPh7V4u/ytRyG/9P4oOiwwdfF+XXz8W/7w57o8mj3hXj/+gK8X9aEmu1iN
        JiBt/3OwMAvCzu5JtSefCH0sB13Udj02pa/q9cbVPTtjVtPBn5o+7ocHNwf9BzPc07Ho9H
        E1/rjybaeOQNHmr9waGreSee7x5pnnvUGfqDrlcdH7odz9W6o6Hf6fra03E9vzPsdSY9T+
        u5487EP3KH/h1tPPC6Hb/zoHNyRxv++o527HW2ETbdipl4Y7c76A+6HX8wGlZf9QcHAMD/
        sdL2npv9fwAArpNt5r/BAgAAgOskWWS5XIRKT6K2VlnPddMw9NBqRUZsB5XyLA3lTJ+mWb
        6Qc9XWKo9VUCk/X3/VPwQAAPhBfhHO0lWkh+kiTk7L5zI8k6cqa2u/O03y35PYAQB4LV3O
        /6tMLdtlTbu4uZfRPFlUypo2ldlURY/OZZY9jtpa5bZzu/Fw+HBw8hv/k3ufWPf6D/zb/Z
        PWSV4drMbrz6zJbDj4NPzc66+XSf+Bf/j54XHfXEnr8X11fJrXa9WV687D0Wq5WsnZ6MFg
        8GljkT9e3BvP8vvm8DiaH0dh9tujw8PqJvosDc+exo7lLFMsTAAA+E/sfsfOzhYle8fzdG
        +LuVDbFwfpT18hZO94Bu5tsRKZUGL5D32aO55be1eshRILEYn0Uj8AAHBZaZvd+fc/AACu
        k23mv8kCAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
        CAwn5Z1x0ZtExZD6XViIPYDKPAUXbLVk3HNqQpG02zKeMDO3DCuqob6iCSMq43bMeqx46u
        75f/HgAA///h/6zB0mIBAA==
      upload: multipart/form-data; boundary=6ab91a5ca27fbf1cdb6e494e8640a1a7818af34b6c5e50e3daaf574625f6
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"ide2":"nas1:iso/virt-seed-100-c29d0f4b-18b9715fde9a7047.iso,media=cdrom"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"boot":"order=scsi0;net0"}'
    - call: POST /nodes/pve1/qemu/100/status/start
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: 8211dabda3f90535
  id: "100"
  inputs: {cloudInit: {password: {(secret): for-tests}, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, disks: {scsi0: {size: 1G, storage: cephpool}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: '{"version":1,"record":{"cluster":"8211dabda3f90535","vmid":100,"node":"pve1","uuid":"86db5b1a-47c0-4a19-8d76-5d3c74a7be35","macs":["c09390fd09aab68f"],"applied":{"cloudInit.password":"cipassword","cloudInit.user":"ciuser","disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"volumes":{"scsi0":"cephpool:vm-100-disk-0"},"cloudInitSlot":"ide2","seed":"nas1:iso/virt-seed-100-c29d0f4b-18b9715fde9a7047.iso","seedPlaces":["pve1/nas1"]}}', addresses: {}, bootOrder: [scsi0, net0], cloudInit: {password: {(secret): for-tests}, slot: ide2, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:82:C0:42'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:82:C0:42', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], scsiController: virtio-scsi-single, smbios: {uuid: 86db5b1a-47c0-4a19-8d76-5d3c74a7be35}, status: running, vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"cores":"2"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"tags":"pulumi-restarting.2d68ca2f"}'
    - call: POST /nodes/pve1/qemu/100/status/shutdown
      body: '{"timeout":60}'
  generated:
    cluster: 8211dabda3f90535
  id: "100"
  inputs: {cloudInit: {password: {(secret): for-tests}, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, disks: {scsi0: {size: 1G, storage: cephpool}}, nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: '{"version":1,"record":{"cluster":"8211dabda3f90535","vmid":100,"node":"pve1","uuid":"86db5b1a-47c0-4a19-8d76-5d3c74a7be35","macs":["c09390fd09aab68f"],"unfinished":true,"applied":{"cloudInit.password":"cipassword","cloudInit.user":"ciuser","cores":"cores","disks.scsi0":"scsi0","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"pending":["cores"],"volumes":{"scsi0":"cephpool:vm-100-disk-0"},"cloudInitSlot":"ide2","seed":"nas1:iso/virt-seed-100-c29d0f4b-18b9715fde9a7047.iso","seedPlaces":["pve1/nas1"]}}', addresses: {}, bootOrder: [scsi0, net0], cloudInit: {password: {(secret): for-tests}, slot: ide2, storage: nas1, user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, cores: 2, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:82:C0:42'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:82:C0:42', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [cores], restartGroup: front, scsiController: virtio-scsi-single, smbios: {uuid: 86db5b1a-47c0-4a19-8d76-5d3c74a7be35}, status: running, vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
  failed: true
