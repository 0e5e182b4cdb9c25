- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zWS4rcMBCA4awNvkPjfXX0fswwq+QI2Q8lValbpC0bWxnInD70hJADBH
        oTf6sCCepHKwEYU5BCQutScN77bDwJkR3HrAqzEi5pyS6QDkEYkjHw/aBkFmUcviytc+vw
        te7rstdel/Z0Kss2A2HH51PDmV+m/PvWNA7j8Pbe5/U2Dg/afOX8ff8xA94uy1b7df6I2K
        +orHt0xMdqtigEYoxRYg5ombUUMRhDwaC1NuhESlivkHQpmYzyURWdtUsyaKRHRZd64/s0
        PZ/+jC/TW906rNyotgsk64pTTlmZixTRgzeChVUWJBarBRCnig2khr1jI9zoVeqzBPWKMz
        kDRaqUlDdKkzl33M6X9+lv3refKz+dcF1vNeM98vOSO3fY+8Y435/y0+FwOBwOh//Ov36F
        AMbhVwAAAP//62jM5QELAAA=
      upload: multipart/form-data; boundary=44fad8ba56b86777c47d00c6e9c2fee206b31e68d38804d198ec2fefce0f
    - call: POST /nodes/pve1/storage/nas1/download-url
      body: '{"checksum":"8785ad1dba75b568392036c28f8a62f8ea8b8f419fc6402fe196e97fde98db510f7afd2d5888fcd0e93421731f25c41ecc2c07734e14e3e7f686712491a94ef0","checksum-algorithm":"sha512","content":"vztmpl","filename":"debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","url":"http://download.example.com/images/system/debian-13-standard_13.1-2_amd64.tar.zst"}'
    - call: DELETE /nodes/pve1/storage/nas1/content/nas1:vztmpl%2Fvirt-pending-b56f626251cf1097-740e0525-1af530-debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.gz
  generated:
    cluster: 6c2de0a9925f94ce
  id: nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst
  inputs: {storage: nas1, template: debian-13-standard}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"6c2de0a9925f94ce","holder":"P6BSPHPRFULJKVAN5XFPMOTAVQ","volume":"nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","copies":{"*":367001600},"source":"0d935ca03926bad8","catalogued":{"url":"http://download.example.com/images/system/debian-13-standard_13.1-2_amd64.tar.zst","checksum":"sha512:8785ad1dba75b568392036c28f8a62f8ea8b8f419fc6402fe196e97fde98db510f7afd2d5888fcd0e93421731f25c41ecc2c07734e14e3e7f686712491a94ef0"}}}'}, size: 350M, storage: nas1, template: debian-13-standard, volume: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst'}
- writes:
    - call: POST /nodes/pve1/lxc
      body: '{"description":"pulumi-virt: container id 004f2a402ccdd576-100\npulumi-virt: create origin eac04f07\npulumi-virt: create run 1c867cb5\npulumi-virt: unfinished create 014ece7ab95d5f5c-100","features":"nesting=1","hostname":"box","memory":"512","mp0":"cephpool:1,backup=1,mp=/srv","net0":"bridge=vmbr0,ip=dhcp,name=eth0","onboot":"1","ostemplate":"nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","rootfs":"cephpool:2","unprivileged":"1","vmid":100}'
    - call: PUT /nodes/pve1/lxc/100/config
      body: '{"net0":"name=eth0,bridge=vmbr0,hwaddr=BC:24:11:53:0C:BB,ip=dhcp,type=veth"}'
      byServer: true
    - call: POST /nodes/pve1/lxc/100/status/start
    - call: PUT /nodes/pve1/lxc/100/config
      body: '{"description":"pulumi-virt: container id 004f2a402ccdd576-100"}'
  generated:
    cluster: 6c2de0a9925f94ce
  id: "100"
  inputs: {disks: {mp0: {path: /srv, size: 1G, storage: cephpool}, rootfs: {size: 2G, storage: cephpool}}, image: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst', nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"6c2de0a9925f94ce","vmid":100,"node":"pve1","uuid":"004f2a402ccdd576-100","macs":["e701262a2bcf658a"],"applied":{"disks.mp0":"mp0","disks.rootfs":"rootfs","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"features":"nesting=1","memory":"512","onboot":"1","swap":"512","unprivileged":"1"},"volumes":{"mp0":"cephpool:vm-100-disk-1","rootfs":"cephpool:vm-100-disk-0"}}}'}, addresses: {}, architecture: amd64, currentNode: pve1, disks: {mp0: {backup: true, path: /srv, size: 1G, storage: cephpool}, rootfs: {size: 2G, storage: cephpool}}, features: {nesting: true}, image: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst', ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:53:0C:BB'}, memory: 512M, name: box, nics: {net0: {bridge: vmbr0, ipv4: dhcp, mac: 'BC:24:11:53:0C:BB', name: eth0}}, node: pve1, onBoot: true, osType: debian, pendingChanges: [], status: running, swap: 512M, undeclared: [], unprivileged: true, vmId: 100, volumes: {mp0: 'cephpool:vm-100-disk-1', rootfs: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: PUT /nodes/pve1/lxc/100/config
      body: '{"tags":"pulumi-restarting"}'
    - call: POST /nodes/pve1/lxc/100/status/shutdown
      body: '{"timeout":28}'
    - call: POST /nodes/pve1/lxc/100/move_volume
      body: '{"delete":1,"storage":"local-lvm","volume":"mp0"}'
    - call: POST /nodes/pve1/lxc/100/status/start
    - call: PUT /nodes/pve1/lxc/100/config
      body: '{"delete":"tags"}'
  generated:
    cluster: 6c2de0a9925f94ce
  id: "100"
  inputs: {disks: {mp0: {path: /srv, size: 1G, storage: local-lvm}, rootfs: {size: 2G, storage: cephpool}}, image: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst', nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"6c2de0a9925f94ce","vmid":100,"node":"pve1","uuid":"004f2a402ccdd576-100","macs":["e701262a2bcf658a"],"applied":{"disks.mp0":"mp0","disks.rootfs":"rootfs","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"features":"nesting=1","memory":"512","onboot":"1","swap":"512","unprivileged":"1"},"volumes":{"mp0":"local-lvm:vm-100-disk-0","rootfs":"cephpool:vm-100-disk-0"}}}'}, addresses: {}, architecture: amd64, currentNode: pve1, disks: {mp0: {backup: true, path: /srv, size: 1G, storage: local-lvm}, rootfs: {size: 2G, storage: cephpool}}, features: {nesting: true}, image: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst', ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:53:0C:BB'}, memory: 512M, name: box, nics: {net0: {bridge: vmbr0, ipv4: dhcp, mac: 'BC:24:11:53:0C:BB', name: eth0}}, node: pve1, onBoot: true, osType: debian, pendingChanges: [], status: running, swap: 512M, undeclared: [], unprivileged: true, vmId: 100, volumes: {mp0: 'local-lvm:vm-100-disk-0', rootfs: 'cephpool:vm-100-disk-0'}}
