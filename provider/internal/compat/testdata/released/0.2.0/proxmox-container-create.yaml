- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zWvYrcMBDA8dQGv8Pifjb6Gn3ccVXyCOmPkUbaFVnLxlYOck8f9kLIAw
        S2iX/VFIL5o2oAQhIySE/RG+vIiYhGGeuF8UmgtgKTQWu5JMSUmFmGRBiSI4diHL4srefW
        4Wvd12WvvS7t6VSWbQamTs+nRnN+mdLvV9M4jMPbe5/X2zg8aPM1p+/7jxnodlm22q/zR8
        R+JYX20REfqzOSEEQhBEnJE+aspQjeGPaGENHryEqgU8S6lMRGuaCKTtpG6TXxo6JLveX7
        ND2f/owv01vdOqy5cW0XiGiLVVahTEWK4MAZkQUqhJIjGQ+cY6UGUsPeqTFt/Cr1WYJ6pZ
        mtgSJVjMoZpdmcO23ny/v0N+/bzzU/nWhdbzXRPfLzknrusPct03z/yk+Hw+FwOBz+O/96
        CgGMw68AAAD//yQkdycBCwAA
      upload: multipart/form-data; boundary=9c01918ab8467a70b542468048c053605c4566dfc55ccddd19ca59c7a750
    - call: POST /nodes/pve1/storage/nas1/download-url
      body: '{"checksum":"8785ad1dba75b568392036c28f8a62f8ea8b8f419fc6402fe196e97fde98db510f7afd2d5888fcd0e93421731f25c41ecc2c07734e14e3e7f686712491a94ef0","checksum-algorithm":"sha512","content":"vztmpl","filename":"debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","url":"http://download.example.com/images/system/debian-13-standard_13.1-2_amd64.tar.zst"}'
    - call: DELETE /nodes/pve1/storage/nas1/content/nas1:vztmpl%2Fvirt-pending-b56f626251cf1097-740e0525-feba48-debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.gz
  generated:
    cluster: d169f3d6276de589
  id: nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst
  inputs: {storage: nas1, template: debian-13-standard}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"d169f3d6276de589","holder":"ODZV2DBPFDDJ64QRX3NYVKS5VH","volume":"nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","copies":{"*":367001600},"source":"0d935ca03926bad8","catalogued":{"url":"http://download.example.com/images/system/debian-13-standard_13.1-2_amd64.tar.zst","checksum":"sha512:8785ad1dba75b568392036c28f8a62f8ea8b8f419fc6402fe196e97fde98db510f7afd2d5888fcd0e93421731f25c41ecc2c07734e14e3e7f686712491a94ef0"}}}'}, size: 350M, storage: nas1, template: debian-13-standard, volume: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst'}
- writes:
    - call: POST /nodes/pve1/lxc
      body: '{"description":"pulumi-virt: container id 44304383af0248bf-100\npulumi-virt: create origin eac04f07\npulumi-virt: create run 222471c8\npulumi-virt: unfinished create 014ece7ab95d5f5c-100","features":"nesting=1","hostname":"box","memory":"512","mp0":"cephpool:1,backup=1,mp=/srv","net0":"bridge=vmbr0,ip=dhcp,name=eth0","onboot":"1","ostemplate":"nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","rootfs":"cephpool:2","unprivileged":"1","vmid":100}'
    - call: PUT /nodes/pve1/lxc/100/config
      body: '{"net0":"name=eth0,bridge=vmbr0,hwaddr=BC:24:11:7B:AF:6E,ip=dhcp,type=veth"}'
      byServer: true
    - call: POST /nodes/pve1/lxc/100/status/start
    - call: PUT /nodes/pve1/lxc/100/config
      body: '{"description":"pulumi-virt: container id 44304383af0248bf-100"}'
  generated:
    cluster: d169f3d6276de589
  id: "100"
  inputs: {disks: {mp0: {path: /srv, size: 1G, storage: cephpool}, rootfs: {size: 2G, storage: cephpool}}, image: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst', nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"d169f3d6276de589","vmid":100,"node":"pve1","uuid":"44304383af0248bf-100","macs":["a373361966894587"],"applied":{"disks.mp0":"mp0","disks.rootfs":"rootfs","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"features":"nesting=1","memory":"512","onboot":"1","swap":"512","unprivileged":"1"},"volumes":{"mp0":"cephpool:vm-100-disk-1","rootfs":"cephpool:vm-100-disk-0"}}}'}, addresses: {}, architecture: amd64, currentNode: pve1, disks: {mp0: {backup: true, path: /srv, size: 1G, storage: cephpool}, rootfs: {size: 2G, storage: cephpool}}, features: {nesting: true}, image: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst', ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:7B:AF:6E'}, memory: 512M, name: box, nics: {net0: {bridge: vmbr0, ipv4: dhcp, mac: 'BC:24:11:7B:AF:6E', name: eth0}}, node: pve1, onBoot: true, osType: debian, pendingChanges: [], status: running, swap: 512M, undeclared: [], unprivileged: true, vmId: 100, volumes: {mp0: 'cephpool:vm-100-disk-1', rootfs: 'cephpool:vm-100-disk-0'}}
