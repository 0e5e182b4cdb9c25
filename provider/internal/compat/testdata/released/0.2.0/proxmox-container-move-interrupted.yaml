- writes:
    - call: POST /nodes/pve1/storage/nas1/upload
      body: !!binary |
        H4sIAAAAAAAA/+zWO4ocMRCAYccNfYeh8xrrUXr0LhvZR3C+lFSlGeHpB93ygvf0ZtYYH8
        AwifuLKhDUj6ICCCX4jEojpeACGkSFJWAubLVK1kYTXQhjFs1JoTgl0Y2ePcYQ++7LMjeZ
        G3yt+7rstdVlfjqVZZuAqdHzaaZJXob8+9XQd3339t6m9dZ3D9p8lfx9/zEB3S7LVtt1+o
        jYr2Scf3TEx2pxpBTROI6aciQnYrUaIyJHJOdctImNcsEQ21IyowmjKTZbn3S0xI+KLvUm
        92l4Pv0ZX4a3ujVYZeY6XyA5X7zxxulctBoDBFSinHGQDVrDwJIqzaAt7I1mpo1ftT1rMK
        80sUco2qRkAhrLeG60nS/vw9+8bz9XeTrRut5qpnvk5yU3abC3TWi6f+Wnw+FwOBwO/51/
        PYUA+u5XAAAA//+ujRh0AQsAAA==
      upload: multipart/form-data; boundary=7f76c4014ab757424404f74cfd310b338285779ce1db04e50e8596d64878
    - call: POST /nodes/pve1/storage/nas1/download-url
      body: '{"checksum":"8785ad1dba75b568392036c28f8a62f8ea8b8f419fc6402fe196e97fde98db510f7afd2d5888fcd0e93421731f25c41ecc2c07734e14e3e7f686712491a94ef0","checksum-algorithm":"sha512","content":"vztmpl","filename":"debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","url":"http://download.example.com/images/system/debian-13-standard_13.1-2_amd64.tar.zst"}'
    - call: DELETE /nodes/pve1/storage/nas1/content/nas1:vztmpl%2Fvirt-pending-b56f626251cf1097-740e0525-c2432d-debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.gz
  generated:
    cluster: 227854247619ab81
  id: nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst
  inputs: {storage: nas1, template: debian-13-standard}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"227854247619ab81","holder":"4J2IAXK73NWNCY2MJREK4AV72H","volume":"nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","copies":{"*":367001600},"source":"0d935ca03926bad8","catalogued":{"url":"http://download.example.com/images/system/debian-13-standard_13.1-2_amd64.tar.zst","checksum":"sha512:8785ad1dba75b568392036c28f8a62f8ea8b8f419fc6402fe196e97fde98db510f7afd2d5888fcd0e93421731f25c41ecc2c07734e14e3e7f686712491a94ef0"}}}'}, size: 350M, storage: nas1, template: debian-13-standard, volume: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst'}
- writes:
    - call: POST /nodes/pve1/lxc
      body: '{"description":"pulumi-virt: container id 1d3094afc9888e90-100\npulumi-virt: create origin eac04f07\npulumi-virt: create run 09e774c0\npulumi-virt: unfinished create 014ece7ab95d5f5c-100","features":"nesting=1","hostname":"box","memory":"512","mp0":"cephpool:1,backup=1,mp=/srv","net0":"bridge=vmbr0,ip=dhcp,name=eth0","onboot":"1","ostemplate":"nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst","rootfs":"cephpool:2","unprivileged":"1","vmid":100}'
    - call: PUT /nodes/pve1/lxc/100/config
      body: '{"net0":"name=eth0,bridge=vmbr0,hwaddr=BC:24:11:8A:C6:F4,ip=dhcp,type=veth"}'
      byServer: true
    - call: POST /nodes/pve1/lxc/100/status/start
    - call: PUT /nodes/pve1/lxc/100/config
      body: '{"description":"pulumi-virt: container id 1d3094afc9888e90-100"}'
  generated:
    cluster: 227854247619ab81
  id: "100"
  inputs: {disks: {mp0: {path: /srv, size: 1G, storage: cephpool}, rootfs: {size: 2G, storage: cephpool}}, image: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst', nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"227854247619ab81","vmid":100,"node":"pve1","uuid":"1d3094afc9888e90-100","macs":["0ec18a4a21c72aa4"],"applied":{"disks.mp0":"mp0","disks.rootfs":"rootfs","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"features":"nesting=1","memory":"512","onboot":"1","swap":"512","unprivileged":"1"},"volumes":{"mp0":"cephpool:vm-100-disk-1","rootfs":"cephpool:vm-100-disk-0"}}}'}, addresses: {}, architecture: amd64, currentNode: pve1, disks: {mp0: {backup: true, path: /srv, size: 1G, storage: cephpool}, rootfs: {size: 2G, storage: cephpool}}, features: {nesting: true}, image: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst', ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:8A:C6:F4'}, memory: 512M, name: box, nics: {net0: {bridge: vmbr0, ipv4: dhcp, mac: 'BC:24:11:8A:C6:F4', name: eth0}}, node: pve1, onBoot: true, osType: debian, pendingChanges: [], status: running, swap: 512M, undeclared: [], unprivileged: true, vmId: 100, volumes: {mp0: 'cephpool:vm-100-disk-1', rootfs: 'cephpool:vm-100-disk-0'}}
- writes:
    - call: PUT /nodes/pve1/lxc/100/config
      body: '{"tags":"pulumi-restarting"}'
    - call: POST /nodes/pve1/lxc/100/status/shutdown
      body: '{"timeout":28}'
  generated:
    cluster: 227854247619ab81
  id: "100"
  inputs: {disks: {mp0: {path: /srv, size: 1G, storage: cephpool}, rootfs: {size: 2G, storage: cephpool}}, image: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst', nics: {net0: {bridge: vmbr0}}, node: pve1}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"227854247619ab81","vmid":100,"node":"pve1","uuid":"1d3094afc9888e90-100","macs":["0ec18a4a21c72aa4"],"unfinished":true,"applied":{"disks.mp0":"mp0","disks.rootfs":"rootfs","nics.net0":"net0","nics.net0.bridge":"net0.bridge"},"baseline":{"features":"nesting=1","memory":"512","onboot":"1","swap":"512","unprivileged":"1"},"volumes":{"mp0":"cephpool:vm-100-disk-1","rootfs":"cephpool:vm-100-disk-0"}}}'}, addresses: {}, architecture: amd64, currentNode: pve1, disks: {mp0: {backup: true, path: /srv, size: 1G, storage: cephpool}, rootfs: {size: 2G, storage: cephpool}}, features: {nesting: true}, image: 'nas1:vztmpl/debian-13-standard_13.1-2_amd64-f12bb27423d4.tar.zst', ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {net0: 'BC:24:11:8A:C6:F4'}, memory: 512M, name: box, nics: {net0: {bridge: vmbr0, ipv4: dhcp, mac: 'BC:24:11:8A:C6:F4', name: eth0}}, node: pve1, onBoot: true, osType: debian, pendingChanges: [], status: running, swap: 512M, undeclared: [], unprivileged: true, vmId: 100, volumes: {mp0: 'cephpool:vm-100-disk-1', rootfs: 'cephpool:vm-100-disk-0'}}
  failed: true
