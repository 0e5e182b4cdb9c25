- writes:
    - call: one.template.instantiate
      params: [0, app, true, <TEMPLATE><NAME>app</NAME><PULUMI_VIRT_CREATING>09f6c3d7ca3f6e30</PULUMI_VIRT_CREATING><PULUMI_VIRT_RUN>adc1d033b45b3ccb</PULUMI_VIRT_RUN></TEMPLATE>, false]
    - call: one.vm.update
      params: [0, <TEMPLATE><PULUMI_VIRT_VM>0</PULUMI_VIRT_VM></TEMPLATE>, 1]
    - call: one.vm.action
      params: [release, 0]
    - call: one.vm.update
      params: [0, <TEMPLATE><LOGO>images/logos/debian.png</LOGO></TEMPLATE>, 0]
  generated:
    VM 0: "946684800"
    kept by VM 0: 95147b43-kept
    key: d9f2480dd2b8ee6a
  id: "0"
  inputs: {template: debian-12}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"d9f2480dd2b8ee6a"},"born":"946684800","leases":{"eth0":{"network":0,"ip":"10.0.0.10"}}}}'}, addresses: {eth0: [10.0.0.10]}, currentHost: host0, ipv4Address: 10.0.0.10, ipv6Address: "", keptVolumes: {}, macAddresses: {eth0: '02:00:0a:00:00:0a'}, pendingChanges: [], status: running, template: debian-12, vmId: 0}
- writes:
    - call: one.vm.update
      params: [0, <TEMPLATE><PULUMI_VIRT_VM>0</PULUMI_VIRT_VM><PULUMI_VIRT_RESTARTING>2d68ca2fadab2cce</PULUMI_VIRT_RESTARTING><PULUMI_VIRT_FALLBACK>VCPU=1</PULUMI_VIRT_FALLBACK></TEMPLATE>, 1]
    - call: one.vm.action
      params: [poweroff, 0]
  generated:
    VM 0: "946684800"
    kept by VM 0: 95147b43-kept
    key: d9f2480dd2b8ee6a
  id: "0"
  inputs: {template: debian-12}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cloud":{"endpoint":"981dd7412cb67ab1","user":0,"key":"d9f2480dd2b8ee6a"},"born":"946684800","unfinished":true,"unready":true,"applied":{"VCPU":["vcpu"]},"leases":{"eth0":{"network":0,"ip":"10.0.0.10"}}}}'}, addresses: {eth0: [10.0.0.10]}, currentHost: host0, ipv4Address: 10.0.0.10, ipv6Address: "", keptVolumes: {}, macAddresses: {eth0: '02:00:0a:00:00:0a'}, pendingChanges: [], restartGroup: front, status: running, template: debian-12, vcpu: 2, vmId: 0}
  failed: true
