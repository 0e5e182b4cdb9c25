- writes:
    - call: one.image.allocate
      params: [<TEMPLATE><NAME>data</NAME><TYPE>DATABLOCK</TYPE><PULUMI_VIRT_CREATING>9801600541b5e56f</PULUMI_VIRT_CREATING><PULUMI_VIRT_RUN>63d93a01a059114a</PULUMI_VIRT_RUN><PERSISTENT>YES</PERSISTENT><SIZE>1024</SIZE><DEV_PREFIX>vd</DEV_PREFIX></TEMPLATE>, 1]
    - call: one.image.update
      params: [1, <TEMPLATE><DEV_PREFIX>vd</DEV_PREFIX></TEMPLATE>, 0]
  generated:
    image 1: "946684800"
    key: 9a0013d69788d785
  id: "1"
  inputs: {datastore: default, name: data, size: 1G}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"9a0013d69788d785"},"born":"946684800","image":1,"size":1073741824,"datastoreId":1,"datastore":"default","name":"data"}}'}, datastore: default, imageId: 1, name: data, size: 1G}
- writes:
    - call: one.template.instantiate
      params: [0, app, true, '<TEMPLATE><NAME>app</NAME><PULUMI_VIRT_CREATING>09f6c3d7ca3f6e30</PULUMI_VIRT_CREATING><PULUMI_VIRT_RUN>e148a94c447e93c9</PULUMI_VIRT_RUN><PULUMI_VIRT_APPLIED>CONTEXT/USERDATA_ENCODING,CONTEXT/USER_DATA,VCPU,disks.vdb</PULUMI_VIRT_APPLIED><CONTEXT><NETWORK>YES</NETWORK><SSH_PUBLIC_KEY>$USER[SSH_PUBLIC_KEY]</SSH_PUBLIC_KEY><SET_HOSTNAME>app</SET_HOSTNAME><USERDATA_ENCODING>base64</USERDATA_ENCODING><USER_DATA>I2Nsb3VkLWNvbmZpZwp1c2VyOgogIG5hbWU6ICJhZG1pbiIKcGFja2FnZXM6IFtnaXRdCg==</USER_DATA></CONTEXT><VCPU>2</VCPU><DISK><IMAGE>debian-12</IMAGE><IMAGE_UNAME>oneadmin</IMAGE_UNAME><TARGET>vda</TARGET></DISK><DISK><TARGET>vdb</TARGET><PULUMI_VIRT>borrowed</PULUMI_VIRT><IMAGE_ID>1</IMAGE_ID></DISK></TEMPLATE>', false]
    - call: one.vm.update
      params: [0, <TEMPLATE><LOGO>images/logos/debian.png</LOGO></TEMPLATE>, 0]
  generated:
    VM 0: "946684920"
    image 1: "946684800"
    kept by VM 0: c4a38e37-kept
    key: 9a0013d69788d785
  id: "0"
  inputs: {cloudInit: {user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, disks: {vdb: {diskId: "1"}}, template: debian-12, vcpu: 2}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"9a0013d69788d785"},"born":"946684920","unfinished":true,"unstarted":true,"unready":true,"applied":{"CONTEXT/USERDATA_ENCODING":["cloudInit.userData","cloudInit.user"],"CONTEXT/USER_DATA":["cloudInit.userData","cloudInit.user"],"VCPU":["vcpu"]},"devices":["disks.vdb"],"leases":{"eth0":{"network":0,"ip":"10.0.0.10"}}}}'}, addresses: {eth0: [10.0.0.10]}, cloudInit: {user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, currentHost: "", disks: {vdb: {diskId: "1"}}, ipv4Address: 10.0.0.10, ipv6Address: "", keptVolumes: {}, macAddresses: {eth0: '02:00:0a:00:00:0a'}, pendingChanges: [], status: stopped, template: debian-12, vcpu: 2, vmId: 0}
  failed: true
