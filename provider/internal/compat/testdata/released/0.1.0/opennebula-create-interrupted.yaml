- writes:
    - call: one.image.allocate
      params: [<TEMPLATE><NAME>data</NAME><TYPE>DATABLOCK</TYPE><PULUMI_VIRT_CREATING>9801600541b5e56f</PULUMI_VIRT_CREATING><PERSISTENT>YES</PERSISTENT><SIZE>1024</SIZE><DEV_PREFIX>vd</DEV_PREFIX></TEMPLATE>, 1]
    - call: one.image.update
      params: [1, <TEMPLATE><DEV_PREFIX>vd</DEV_PREFIX></TEMPLATE>, 0]
  generated:
    image 1: "946684800"
    key: f81aacd68782cddd
  id: "1"
  inputs: {datastore: default, name: data, size: 1G}
  outputs: {__virt: '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"f81aacd68782cddd"},"born":"946684800","image":1,"size":1073741824,"datastoreId":1,"datastore":"default","name":"data"}}', datastore: default, imageId: 1, name: data, size: 1G}
- writes:
    - call: one.template.instantiate
      params: [0, app, true, '<TEMPLATE><NAME>app</NAME><PULUMI_VIRT_CREATING>09f6c3d7ca3f6e30</PULUMI_VIRT_CREATING><CONTEXT><NETWORK>YES</NETWORK><SSH_PUBLIC_KEY>$USER[SSH_PUBLIC_KEY]</SSH_PUBLIC_KEY><SET_HOSTNAME>app</SET_HOSTNAME><USERDATA_ENCODING>base64</USERDATA_ENCODING><USER_DATA>Q29udGVudC1UeXBlOiBtdWx0aXBhcnQvbWl4ZWQ7IGJvdW5kYXJ5PSJwdWx1bWktdmlydCIKTUlNRS1WZXJzaW9uOiAxLjAKCi0tcHVsdW1pLXZpcnQKQ29udGVudC1UeXBlOiB0ZXh0L3BsYWluOyBjaGFyc2V0PXV0Zi04CkNvbnRlbnQtVHJhbnNmZXItRW5jb2Rpbmc6IGJhc2U2NAoKSTJOc2IzVmtMV052Ym1acFp3cDFjMlZ5T2dvZ0lHNWhiV1U2SUNKaFpHMXBiaUlLCgotLXB1bHVtaS12aXJ0CkNvbnRlbnQtVHlwZTogdGV4dC9wbGFpbjsgY2hhcnNldD11dGYtOApDb250ZW50LVRyYW5zZmVyLUVuY29kaW5nOiBiYXNlNjQKCkkyTnNiM1ZrTFdOdmJtWnBad3B3WVdOcllXZGxjem9nVzJkcGRGMEsKCi0tcHVsdW1pLXZpcnQtLQo=</USER_DATA></CONTEXT><VCPU>2</VCPU><DISK><IMAGE>debian-12</IMAGE><IMAGE_UNAME>oneadmin</IMAGE_UNAME><TARGET>vda</TARGET></DISK><DISK><TARGET>vdb</TARGET><PULUMI_VIRT>borrowed</PULUMI_VIRT><IMAGE_ID>1</IMAGE_ID></DISK></TEMPLATE>', false]
    - call: one.vm.update
      params: [0, <TEMPLATE><LOGO>images/logos/debian.png</LOGO></TEMPLATE>, 0]
  generated:
    VM 0: "946684920"
    image 1: "946684800"
    kept by VM 0: c4a38e37-kept
    key: f81aacd68782cddd
  id: "0"
  inputs: {cloudInit: {user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, disks: {vdb: {diskId: "1"}}, template: debian-12, vcpu: 2}
  outputs: {__virt: '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"f81aacd68782cddd"},"born":"946684920","unfinished":true,"unstarted":true,"unready":true,"applied":{"CONTEXT/USERDATA_ENCODING":["cloudInit.userData","cloudInit.user"],"CONTEXT/USER_DATA":["cloudInit.userData","cloudInit.user"],"VCPU":["vcpu"]},"devices":["disks.vdb"],"leases":{"eth0":{"network":0,"ip":"10.0.0.10"}}}}', addresses: {eth0: [10.0.0.10]}, cloudInit: {user: admin, userData: {(secret): "#cloud-config\npackages: [git]\n"}}, currentHost: "", disks: {vdb: {diskId: "1"}}, ipv4Address: 10.0.0.10, ipv6Address: "", keptVolumes: {}, macAddresses: {eth0: '02:00:0a:00:00:0a'}, pendingChanges: [], status: stopped, template: debian-12, vcpu: 2, vmId: 0}
  failed: true
