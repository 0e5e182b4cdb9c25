- writes:
    - call: one.image.allocate
      params: ['<TEMPLATE><NAME>base</NAME><TYPE>OS</TYPE><PATH>https://images.test/base.qcow2</PATH><PERSISTENT>NO</PERSISTENT><PULUMI_VIRT_CREATING>863a2fc2653ac491</PULUMI_VIRT_CREATING><PULUMI_VIRT_RUN>8ea138c9587bdcff</PULUMI_VIRT_RUN><DEV_PREFIX>vd</DEV_PREFIX></TEMPLATE>', 1]
    - call: one.image.update
      params: [1, <TEMPLATE><DEV_PREFIX>vd</DEV_PREFIX></TEMPLATE>, 0]
  generated:
    image 1: "946684800"
    key: f06695960a8e6731
  id: "1"
  inputs: {datastore: default, name: base, url: 'https://images.test/base.qcow2'}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"f06695960a8e6731"},"born":"946684800","image":1,"size":2147483648,"datastoreId":1,"datastore":"default","name":"base","downloaded":true}}'}, datastore: default, imageId: 1, name: base, url: 'https://images.test/base.qcow2'}
- writes:
    - call: one.template.instantiate
      params: [0, app, true, '<TEMPLATE><NAME>app</NAME><PULUMI_VIRT_CREATING>09f6c3d7ca3f6e30</PULUMI_VIRT_CREATING><PULUMI_VIRT_RUN>e2487a105da68db7</PULUMI_VIRT_RUN><PULUMI_VIRT_APPLIED>disks.vdb,nics.eth1,nics.eth1.network</PULUMI_VIRT_APPLIED><DISK><IMAGE>debian-12</IMAGE><IMAGE_UNAME>oneadmin</IMAGE_UNAME><TARGET>vda</TARGET></DISK><DISK><PULUMI_VIRT>own</PULUMI_VIRT><TARGET>vdb</TARGET><IMAGE_ID>0</IMAGE_ID></DISK><NIC><NETWORK>private</NETWORK><NETWORK_UNAME>oneadmin</NETWORK_UNAME></NIC><NIC><PULUMI_VIRT>eth1</PULUMI_VIRT><NETWORK_ID>0</NETWORK_ID></NIC></TEMPLATE>', false]
    - call: one.vm.update
      params: [0, <TEMPLATE><PULUMI_VIRT_VM>0</PULUMI_VIRT_VM></TEMPLATE>, 1]
    - call: one.vm.action
      params: [release, 0]
    - call: one.vm.update
      params: [0, <TEMPLATE><LOGO>images/logos/debian.png</LOGO></TEMPLATE>, 0]
  generated:
    VM 0: "946684921"
    image 1: "946684800"
    kept by VM 0: c15ee6f6-kept
    key: f06695960a8e6731
  id: "0"
  inputs: {disks: {vdb: {image: debian-12}}, nics: {eth1: {network: private}}, template: debian-12}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"f06695960a8e6731"},"born":"946684921","devices":["disks.vdb","nics.eth1","nics.eth1.network"],"leases":{"eth0":{"network":0,"ip":"10.0.0.10"},"eth1":{"network":0,"ip":"10.0.0.11"}}}}'}, addresses: {eth0: [10.0.0.10], eth1: [10.0.0.11]}, currentHost: host0, disks: {vdb: {image: debian-12}}, ipv4Address: 10.0.0.10, ipv6Address: "", keptVolumes: {}, macAddresses: {eth0: '02:00:0a:00:00:0a', eth1: '02:00:0a:00:00:0b'}, nics: {eth1: {network: private}}, pendingChanges: [], status: running, template: debian-12, vmId: 0}
- writes:
    - call: one.vm.update
      params: [0, <TEMPLATE><PULUMI_VIRT_RESTARTING>b359c1c38541cfd6</PULUMI_VIRT_RESTARTING><PULUMI_VIRT_VM>0</PULUMI_VIRT_VM></TEMPLATE>, 1]
    - call: one.vm.action
      params: [poweroff, 0]
    - call: one.vm.disksaveas
      params: [0, 1, one-0-c15ee6f6-kept-vdb, "", -1]
    - call: one.vm.detach
      params: [0, 1]
    - call: one.vm.action
      params: [resume, 0]
    - call: one.vm.update
      params: [0, <TEMPLATE><LOGO>images/logos/debian.png</LOGO></TEMPLATE>, 0]
  generated:
    VM 0: "946684921"
    image 1: "946684800"
    image 2: "946685043"
    kept by VM 0: c15ee6f6-kept
    key: f06695960a8e6731
  id: "0"
  inputs: {nics: {eth1: {network: private}}, template: debian-12}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"f06695960a8e6731"},"born":"946684921","devices":["nics.eth1","nics.eth1.network"],"leases":{"eth0":{"network":0,"ip":"10.0.0.10"},"eth1":{"network":0,"ip":"10.0.0.11"}},"kept":["vdb"]}}'}, addresses: {eth0: [10.0.0.10], eth1: [10.0.0.11]}, currentHost: host0, ipv4Address: 10.0.0.10, ipv6Address: "", keptVolumes: {vdb: one-0-c15ee6f6-kept-vdb}, macAddresses: {eth0: '02:00:0a:00:00:0a', eth1: '02:00:0a:00:00:0b'}, nics: {eth1: {network: private}}, pendingChanges: [], status: running, template: debian-12, vmId: 0}
