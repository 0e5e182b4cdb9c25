- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zWvYrcMBDA8dQGv8PifjbS6PuOq5JHSH+MpNGuyFo2tnKQe/qwF0IeIL
        BN/KumEMwfVQNA7E1INhpUxXobDVldRNKEgorPUnGwHrV0QnDUxhnvkJCclYnH4cvSOrcO
        X+u+LnvtdWlPp7JsM2Tq9HxqNPPLlH6/msZhHN7e+7zexuFBm6+cvu8/ZqDbZdlqv84fEf
        uV0NhHR3ysZkNCEIUQJCVPhllJEbzW2WsyxngVMwrjkLIqJWWNLmBRSdkovaL8qOhSb3yf
        pufTn/Fleqtbh5Vbru0C0dhi0aKRqUgRHDgtWBg0wFaiDJA5VmogFeydWqYtv0p1loCvNG
        eroUiMEZ1GlfW503a+vE9/8779XPnpROt6q4nukZ+X1LnD3jem+f6Vnw6Hw+FwOPx3/vUU
        AhiHXwEAAP//8eU8YwELAAA=
      upload: multipart/form-data; boundary=ae859c6b523f686b5a64f0c4a20af8d13e968241700eb4575872a2a761ce
    - call: POST /nodes/pve1/storage/nas1/download-url
      body: '{"checksum":"8785ad1dba75b568392036c28f8a62f8ea8b8f419fc6402fe196e97fde98db510f7afd2d5888fcd0e93421731f25c41ecc2c07734e14e3e7f686712491a94ef0","checksum-algorithm":"sha512","content":"vztmpl","filename":"debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","url":"http://download.example.com/images/system/debian-13-standard_13.1-2_amd64.tar.zst"}'
    - call: DELETE /nodes/pve1/storage/nas1/content/nas1:vztmpl%2Fvirt-pending-b56f626251cf1097-740e0525-e61219-debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.gz
  generated:
    cluster: 3db1ac08f8fc62bb
  id: nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst
  inputs: {storage: nas1, template: debian-13-standard}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"3db1ac08f8fc62bb","holder":"W72GMXQAFUAR4EYNJHDTE3VYA2","volume":"nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","copies":{"*":367001600},"source":"0d935ca03926bad8","catalogued":{"url":"http://download.example.com/images/system/debian-13-standard_13.1-2_amd64.tar.zst","checksum":"sha512:8785ad1dba75b568392036c28f8a62f8ea8b8f419fc6402fe196e97fde98db510f7afd2d5888fcd0e93421731f25c41ecc2c07734e14e3e7f686712491a94ef0"}}}'}, size: 350M, storage: nas1, template: debian-13-standard, volume: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst'}
- writes:
    - call: POST /nodes/pve1/lxc
      body: '{"description":"pulumi-virt: container id bc371f0b38797bb2-100\npulumi-virt: create origin eac04f07\npulumi-virt: create run a9b6fe19\npulumi-virt: unfinished create 014ece7ab95d5f5c-100","features":"nesting=1","hostname":"box","memory":"512","mp0":"cephpool:1,backup=1,mp=/srv","net0":"bridge=vmbr0,ip=dhcp,name=eth0","onboot":"1","ostemplate":"nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","rootfs":"cephpool:2","unprivileged":"1","vmid":100}'
  generated:
    cluster: 3db1ac08f8fc62bb
  id: "100"
  inputs: {disks: {mp0: {path: /srv, size: 1G, storage: cephpool}, rootfs: {size: 2G, storage: cephpool}}, image: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst', nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"3db1ac08f8fc62bb","vmid":100,"node":"pve1","run":"a9b6fe19","marker":"014ece7ab95d5f5c-100","creating":true,"unfinished":true,"baseline":{"features":"nesting=1","memory":"512","onboot":"1","swap":"512","unprivileged":"1"},"unpacking":true}}'}, addresses: {}, currentNode: pve1, ipv4Address: "", ipv6Address: "", keptVolumes: {}, macAddresses: {}, pendingChanges: [], status: stopped, undeclared: [], vmId: 100, volumes: {}}
  failed: true
