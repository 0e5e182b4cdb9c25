- writes:
    - call: one.template.instantiate
      params: [0, app, true, <TEMPLATE><NAME>app</NAME><PULUMI_VIRT_CREATING>09f6c3d7ca3f6e30</PULUMI_VIRT_CREATING><PULUMI_VIRT_RUN>eca0bd2ce1e0e2b1</PULUMI_VIRT_RUN><PULUMI_VIRT_APPLIED>SYSTEM_DATASTORE</PULUMI_VIRT_APPLIED><SCHED_DS_REQUIREMENTS>ID = 0</SCHED_DS_REQUIREMENTS></TEMPLATE>, false]
    - call: one.vm.update
      params: [0, <TEMPLATE><PULUMI_VIRT_VM>0</PULUMI_VIRT_VM></TEMPLATE>, 1]
    - call: one.vm.action
      params: [release, 0]
    - call: one.vm.update
      params: [0, <TEMPLATE><LOGO>images/logos/debian.png</LOGO><SCHED_DS_REQUIREMENTS>ID = 0</SCHED_DS_REQUIREMENTS></TEMPLATE>, 0]
  generated:
    VM 0: "946684800"
    kept by VM 0: 95147b43-kept
    key: 6d9667f0d1de7117
  id: "0"
  inputs: {systemDatastore: system, template: debian-12}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"6d9667f0d1de7117"},"born":"946684800","applied":{"SYSTEM_DATASTORE":["systemDatastore"]},"leases":{"eth0":{"network":0,"ip":"10.0.0.10"}}}}'}, addresses: {eth0: [10.0.0.10]}, currentHost: host0, ipv4Address: 10.0.0.10, ipv6Address: "", keptVolumes: {}, macAddresses: {eth0: '02:00:0a:00:00:0a'}, pendingChanges: [], status: running, systemDatastore: system, template: debian-12, vmId: 0}
- writes:
    - call: one.vm.migrate
      params: [0, 0, true, true, 101]
    - call: one.vm.diskresize
      params: [0, 0, "3072"]
  generated:
    VM 0: "946684800"
    kept by VM 0: 95147b43-kept
    key: 6d9667f0d1de7117
  id: "0"
  inputs: {disks: {vda: {size: 3G}}, systemDatastore: system2, template: debian-12}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"6d9667f0d1de7117"},"born":"946684800","applied":{"SYSTEM_DATASTORE":["systemDatastore"]},"devices":["disks.vda"],"leases":{"eth0":{"network":0,"ip":"10.0.0.10"}}}}'}, addresses: {eth0: [10.0.0.10]}, currentHost: host0, disks: {vda: {size: 3G}}, ipv4Address: 10.0.0.10, ipv6Address: "", keptVolumes: {}, macAddresses: {eth0: '02:00:0a:00:00:0a'}, pendingChanges: [], status: running, systemDatastore: system2, template: debian-12, vmId: 0}
