- writes:
    - call: POST /pools
      body: '{"comment":"pulumi-virt: unfinished create 68028740b95bf109-0","poolid":"team"}'
    - call: PUT /pools
      body: '{"comment":"The team''s.","poolid":"team"}'
  generated:
    cluster: 78b0cd61ae7a21f4
  id: team
  inputs: {comment: The team's.}
  outputs: {__virt: '{"version":1,"record":{"cluster":"78b0cd61ae7a21f4","textApplied":true}}', comment: The team's., name: team}
- writes:
    - call: POST /nodes/pve1/storage/nas1/download-url
      body: '{"content":"import","filename":"debian-6342b83f56b5.qcow2","url":"https://images.test/debian.qcow2"}'
  generated:
    cluster: 78b0cd61ae7a21f4
  id: nas1:import/debian-6342b83f56b5.qcow2
  inputs: {storage: nas1, url: 'https://images.test/debian.qcow2'}
  outputs: {__virt: '{"version":1,"record":{"cluster":"78b0cd61ae7a21f4","holder":"RMIQLWHDCRU7TPJP4CNIASJWHV","volume":"nas1:import/debian-6342b83f56b5.qcow2","copies":{"*":367001600},"source":"bb22f8fa4a24e5f4"}}', size: 350M, storage: nas1, url: 'https://images.test/debian.qcow2', volume: 'nas1:import/debian-6342b83f56b5.qcow2'}
- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zcXW/T1h/A8ePe/FH4lwtg41HIysRd3diuYztFXFipq2WiTRSbDTRt6P
        ghidUmjmIHaTcT3O9lcMkb4GbvCO2G+02JWxhsI92EYGu/H6k9ts/D76eo0u/USaxppm27
        pisj6bYs23aka1hGa7CVuE4ct+zUSS03is2BbUfSTqXumC3HsNLISmLbXq+180mZTkptJy
        umeZGVWT7ZVgf5bKwlspR31Ikcp3frcTWqvl5br2VFvl77SGFHaXxQzMeaPBzms6wcjZcZ
        FCNpNu2PncQytGE23ShyTHuQWG4sXUu2DCc23Ni0WoY1iPUtaTiOjKxWlBiWZZjSlVFkuz
        LV9YGTtj5W0oPsMF0c1e+ox4d364+zWanFh/k8ySZZqdnNxDWkYRqx2zSllJrR3Eq2pEyd
        VmqaA6e5mRV5/U3E8Idpuq3K6fQwi+UibiOPy7TUinKWyvHi1REAAAAAAAAAAAAAAAAAAA
        AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAEAo7R1dN5SV4+IskaVcvd7Nt5r3
        xBVCWfyIc+dErbpU++xN9+eLX3VxqTq79GqZoPLqx//fOG/dEGuv559xo7KcFtuNxjArR/
        NoM87HjSQrDgZFY5hr1dGnTvE0MXVd1w3d0HXd0vUt+59c4I8WwL/E2gnrv4hFJhIhRSne
        uws4rv+3G/57l/uz+n/9TfcNsaz/16qza8+r9jn1/x0jUYpSTEUhtkVDNMRQZKIUIzEXkd
        gUscjFWDREIjJRiAMxEMVyTC60t67hZKj/AE6RX09a/wEAwKnx08p77EHvf8rPv4jegw3l
        pbcY4r1cq6as/dWi4e515cLROm83bf+mcrkadPl49IvjZrQqF+XDJPFEXKmGXLldtbePOo
        7uS5zf80Pv0Y4Xbt4xFhGfPV30PH12tEv6w2ZJWRlxf++CIsZpKbVElvKJuFpNuHqram+9
        E/9+4Pf/Rvy1k8WfF+lMO9m7OACA087vv1Bqne+Vju/7j3qG6Zrhl766OFOXZ2qv3w277e
        69xcHXnR0/UIP7vV63H6q73b7a6wadB+pu556vBg+D0N9TA3/P2w877WCzd8/3Al9td/dD
        rx2qr9cNQm9/x+vvBOqO3/P64Z6/H26ovU7Q9kLvG+/hhrr/1YZ6P/CWERbTqkyCnt/u7H
        baXtjp7m9+6hcOAID/MGX5Pzf3/wEAOEuWlf8SGwAAAM6SbFKUchKnWpZsq/XH2azU7Gbi
        GtIwjdhtmlLKeu1TJwkAAD6oL+LDfJ5ocT4ZZMPaVMYHcpgW2+q3w6z8jsIPAMCptPo79i
        tHKNaKz9NfFGORLh8coL1+hIC14jPwF8VcFCIVs9/NAQAAH4ayrO68/Q8AwFmyrPzX2AAA
        AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAFBZr2maad
        uu6cpIui3Lth3pGpbRGmwlrhPHLTt1UsuNYnNg25G0U6k7ZssxrDSykti2NW299lsAAAD/
        /2pOnADbWgEA
      upload: multipart/form-data; boundary=266828aba894667a81419f3d87cc96e7e48bc2f66ba6ea0729714eb4dc66
  generated:
    cluster: 78b0cd61ae7a21f4
  id: virt-cloudinit-65d81a121c852aaa
  inputs: {storage: nas1, userData: {(secret): "#cloud-config\npackages: [git]\n"}}
  outputs: {__virt: '{"version":1,"record":{"cluster":"78b0cd61ae7a21f4","holder":"TXYSKP3K2N2ZO3E34UPXLGSNP7","volume":"nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso","copies":{"*":88074},"family":"virt-cloudinit-65d81a121c852aaa-","instanceId":"virt-65d81a121c852aaa"}}', storage: nas1, userData: {(secret): "#cloud-config\npackages: [git]\n"}, volume: 'nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso'}
- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"order=scsi0;net0","cpu":"x86-64-v2-AES","description":"pulumi-virt: unfinished create 4f559ffd29f849b0-100","name":"web","net0":"virtio,bridge=vmbr0","onboot":"1","ostype":"l26","pool":"team","scsi0":"cephpool:1","scsi1":"cephpool:2","scsihw":"virtio-scsi-single","tags":"shop","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"net0":"virtio=BC:24:11:E7:37:4A,bridge=vmbr0","smbios1":"uuid=c2a7c782-2ce3-46e0-b32a-57a42ce66e3c"}'
      byServer: true
    - call: POST /nodes/pve1/qemu/100/firewall/rules
      body: '{"action":"ACCEPT","dport":"22","enable":"1","proto":"tcp","type":"in"}'
    - call: PUT /nodes/pve1/qemu/100/firewall/options
      body: '{"enable":"1"}'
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
    cluster: 78b0cd61ae7a21f4
  id: "100"
  inputs: {cloudInit: {seed: 'nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso'}, disks: {scsi0: {size: 1G, storage: cephpool}, scsi1: {size: 2G, storage: cephpool}}, firewall: {enabled: true, rules: [{action: ACCEPT, destinationPort: "22", protocol: tcp}]}, ha: {nodes: [pve1]}, nics: {net0: {bridge: vmbr0}}, node: pve1, pool: team, tags: [shop]}
  outputs: {__virt: '{"version":1,"record":{"cluster":"78b0cd61ae7a21f4","vmid":100,"node":"pve1","uuid":"c2a7c782-2ce3-46e0-b32a-57a42ce66e3c","macs":["3232e50e6f35a95d"],"applied":{"disks.scsi0":"scsi0","disks.scsi1":"scsi1","firewall.enabled":".enable","firewall.rules":".rules","ha":"","ha.nodes":"","nics.net0":"net0","nics.net0.bridge":"net0.bridge","pool":"","tags":"tags"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"firewall":{},"volumes":{"scsi0":"cephpool:vm-100-disk-0","scsi1":"cephpool:vm-100-disk-1"},"cloudInitSlot":"ide2"}}', addresses: {}, bootOrder: [scsi0, net0], cloudInit: {seed: 'nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso', slot: ide2, storage: nas1}, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}, scsi1: {format: raw, size: 2G, storage: cephpool}}, firewall: {enabled: true, rules: [{action: ACCEPT, destinationPort: "22", protocol: tcp}]}, ha: {maxRelocate: 1, maxRestart: 1, nodes: [pve1], state: started}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:E7:37:4A'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:E7:37:4A', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], pool: team, scsiController: virtio-scsi-single, smbios: {uuid: c2a7c782-2ce3-46e0-b32a-57a42ce66e3c}, status: running, tags: [shop], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0', scsi1: 'cephpool:vm-100-disk-1'}}
- writes:
    - call: POST /nodes/pve1/qemu/100/config
      body: '{"delete":"scsi1"}'
  generated:
    cluster: 78b0cd61ae7a21f4
  id: "100"
  inputs: {cloudInit: {seed: 'nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso'}, disks: {scsi0: {size: 1G, storage: cephpool}}, firewall: {enabled: true, rules: [{action: ACCEPT, destinationPort: "22", protocol: tcp}]}, ha: {nodes: [pve1]}, nics: {net0: {bridge: vmbr0}}, node: pve1, pool: team, tags: [shop]}
  outputs: {__virt: '{"version":1,"record":{"cluster":"78b0cd61ae7a21f4","vmid":100,"node":"pve1","uuid":"c2a7c782-2ce3-46e0-b32a-57a42ce66e3c","macs":["3232e50e6f35a95d"],"applied":{"disks.scsi0":"scsi0","firewall.enabled":".enable","firewall.rules":".rules","ha":"","ha.nodes":"","nics.net0":"net0","nics.net0.bridge":"net0.bridge","pool":"","tags":"tags"},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"},"firewall":{},"volumes":{"scsi0":"cephpool:vm-100-disk-0"},"kept":{"scsi1":{"volume":"cephpool:vm-100-disk-1","key":"unused0"}},"cloudInitSlot":"ide2"}}', addresses: {}, bootOrder: [scsi0, net0], cloudInit: {seed: 'nas1:iso/virt-cloudinit-65d81a121c852aaa-153d3aae79e22f75.iso', slot: ide2, storage: nas1}, cpuType: x86-64-v2-AES, currentNode: pve1, disks: {scsi0: {format: raw, size: 1G, storage: cephpool}}, firewall: {enabled: true, rules: [{action: ACCEPT, destinationPort: "22", protocol: tcp}]}, ha: {maxRelocate: 1, maxRestart: 1, nodes: [pve1], state: started}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {scsi1: 'cephpool:vm-100-disk-1'}, macAddresses: {net0: 'BC:24:11:E7:37:4A'}, name: web, nics: {net0: {bridge: vmbr0, mac: 'BC:24:11:E7:37:4A', model: virtio}}, node: pve1, onBoot: true, osType: l26, pendingChanges: [], pool: team, scsiController: virtio-scsi-single, smbios: {uuid: c2a7c782-2ce3-46e0-b32a-57a42ce66e3c}, status: running, tags: [shop], vmId: 100, volumes: {scsi0: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: POST /nodes/pve1/qemu/100/snapshot
      body: '{"description":"pulumi-virt: unfinished create 170ab202eb6f8ddd-0","snapname":"noon","vmstate":0}'
    - call: PUT /nodes/pve1/qemu/100/snapshot/noon/config
      body: '{"description":"At noon."}'
  generated:
    cluster: 78b0cd61ae7a21f4
    snapshot noon: "946685400"
  id: 100/noon
  inputs: {description: At noon., vmId: 100}
  outputs: {__virt: '{"version":1,"record":{"vm":{"cluster":"78b0cd61ae7a21f4","vmid":100,"node":"pve1","uuid":"c2a7c782-2ce3-46e0-b32a-57a42ce66e3c","macs":["3232e50e6f35a95d"]},"taken":946685400,"textApplied":true}}', description: At noon., hasMemory: false, name: noon, takenAt: "2000-01-01T00:10:00Z", vmId: 100}
