- writes:
    - call: POST /access/groups
      body: '{"comment":"pulumi-virt: unfinished create 439b7d6991b7c817-0","groupid":"ops"}'
    - call: PUT /access/groups/ops
      body: '{"comment":"Operators."}'
  generated:
    cluster: c25abb7a032d4e36
  id: ops
  inputs: {comment: Operators.}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","textApplied":true}}'}, comment: Operators., name: ops}
- writes:
    - call: POST /access/users
      body: '{"comment":"pulumi-virt: unfinished create a4b1c04b45450fd7-0","enable":"1","expire":"0","groups":"ops","password":"only for tests","userid":"ci@pve"}'
    - call: PUT /access/users/ci@pve
      body: '{"comment":""}'
  generated:
    cluster: c25abb7a032d4e36
  id: ci@pve
  inputs: {groups: [ops], name: ci@pve, password: {(secret): only for tests}}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"groups":"groups"}}}'}, enabled: true, groups: [ops], name: ci@pve, password: {(secret): only for tests}}
- writes:
    - call: POST /access/roles
      body: '{"privs":"VM.Audit","roleid":"reader"}'
  generated:
    cluster: c25abb7a032d4e36
  id: reader
  inputs: {privileges: [VM.Audit]}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"privileges":"privs"}}}'}, name: reader, privileges: [VM.Audit]}
- writes:
    - call: POST /access/users/ci@pve/token/deploy
      body: '{"comment":"pulumi-virt: unfinished create 37b210d6d8525658-0","expire":"0","privsep":"1"}'
    - call: PUT /access/users/ci@pve/token/deploy
      body: '{"comment":" "}'
  generated:
    cluster: c25abb7a032d4e36
  id: ci@pve!deploy
  inputs: {user: ci@pve}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","issued":"ci@pve!deploy=df2c8b18-3482-4eab-9cd6-b9eca2ed83b6"}}'}, name: deploy, privilegeSeparation: true, token: {(secret): ci@pve!deploy=df2c8b18-3482-4eab-9cd6-b9eca2ed83b6}, tokenId: ci@pve!deploy, user: ci@pve}
- writes:
    - call: PUT /access/acl
      body: '{"path":"/vms","propagate":"1","roles":"reader","tokens":"ci@pve!deploy"}'
  generated:
    cluster: c25abb7a032d4e36
  id: /vms|ci@pve!deploy|reader
  inputs: {path: /vms, role: reader, token: ci@pve!deploy}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36"}}'}, path: /vms, propagate: true, role: reader, token: ci@pve!deploy}
- writes:
    - call: POST /cluster/firewall/aliases
      body: '{"cidr":"10.1.0.0/16","comment":"pulumi-virt: unfinished create 6cc98d87f67de649-0","name":"office"}'
    - call: PUT /cluster/firewall/aliases/office
      body: '{"cidr":"10.1.0.0/16","comment":""}'
  generated:
    cluster: c25abb7a032d4e36
  id: office
  inputs: {address: 10.1.0.0/16}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"address":"cidr"}}}'}, address: 10.1.0.0/16, name: office}
- writes:
    - call: POST /cluster/firewall/ipset
      body: '{"comment":"pulumi-virt: unfinished create d0a8c7228bbf39b4-0","name":"admins"}'
    - call: POST /cluster/firewall/ipset/admins
      body: '{"cidr":"office","comment":"","nomatch":0}'
    - call: POST /cluster/firewall/ipset
      body: '{"comment":"","name":"admins","rename":"admins"}'
  generated:
    cluster: c25abb7a032d4e36
  id: admins
  inputs: {entries: [{address: office}]}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"entries":"entries"}}}'}, entries: [{address: office}], name: admins}
- writes:
    - call: POST /cluster/firewall/groups
      body: '{"comment":"pulumi-virt: unfinished create fc6e59a899fbf05e-0","group":"login"}'
    - call: POST /cluster/firewall/groups/login
      body: '{"action":"ACCEPT","enable":"1","macro":"SSH","type":"in"}'
    - call: POST /cluster/firewall/groups
      body: '{"comment":"","group":"login","rename":"login"}'
  generated:
    cluster: c25abb7a032d4e36
  id: login
  inputs: {rules: [{action: ACCEPT, macro: SSH}]}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"rules":"rules"}}}'}, name: login, rules: [{action: ACCEPT, macro: SSH}]}
- writes:
    - call: POST /cluster/firewall/groups
      body: '{"comment":"pulumi-virt: unfinished firewall {\"applied\":{\"enabled\":\"enable\",\"rules\":\"rules\"}}","group":"pulumi-71f5b63c"}'
    - call: POST /cluster/firewall/rules
      body: '{"action":"ACCEPT","enable":"1","macro":"SSH","type":"in"}'
    - call: PUT /cluster/firewall/options
      body: '{"enable":"2"}'
    - call: PUT /cluster/firewall/options
      body: '{"enable":"1"}'
    - call: DELETE /cluster/firewall/groups/pulumi-71f5b63c
  generated:
    cluster: c25abb7a032d4e36
  id: cluster
  inputs: {enabled: true, rules: [{action: ACCEPT, macro: SSH}]}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"enabled":"enable","rules":"rules"}}}'}, enabled: true, rules: [{action: ACCEPT, macro: SSH}]}
- writes:
    - call: POST /cluster/firewall/groups
      body: '{"comment":"pulumi-virt: unfinished firewall {\"applied\":{\"ndp\":\"ndp\",\"rules\":\"rules\"}}","group":"pulumi-ddb33010"}'
    - call: POST /nodes/pve1/firewall/rules
      body: '{"action":"ACCEPT","enable":"1","macro":"SSH","type":"in"}'
    - call: PUT /nodes/pve1/firewall/options
      body: '{"ndp":"0"}'
    - call: DELETE /cluster/firewall/groups/pulumi-ddb33010
  generated:
    cluster: c25abb7a032d4e36
  id: pve1
  inputs: {ndp: false, node: pve1, rules: [{action: ACCEPT, macro: SSH}]}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"ndp":"ndp","rules":"rules"}}}'}, ndp: false, node: pve1, rules: [{action: ACCEPT, macro: SSH}]}
- writes:
    - call: POST /storage
      body: '{"content":"backup","datastore":"main","password":"only for tests","server":"pbs","storage":"archive","type":"pbs","username":"a@pbs"}'
  generated:
    cluster: c25abb7a032d4e36
  id: archive
  inputs: {pbs: {datastore: main, password: {(secret): only for tests}, server: pbs, username: a@pbs}}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"pbs":"type","pbs.datastore":"datastore","pbs.server":"server","pbs.username":"username"}}}'}, content: [backup], name: archive, pbs: {datastore: main, password: {(secret): only for tests}, server: pbs, username: a@pbs}}
- writes:
    - call: POST /cluster/mapping/pci
      body: '{"description":"pulumi-virt: unfinished create 4040a31e664ed047-0","id":"gpu","map":["id=10de:2204,iommugroup=1,node=pve1,path=0000:01:00.0,subsystem-id=1458:403b"]}'
    - call: PUT /cluster/mapping/pci/gpu
      body: '{"delete":"description","map":["id=10de:2204,iommugroup=1,node=pve1,path=0000:01:00.0,subsystem-id=1458:403b"]}'
  generated:
    cluster: c25abb7a032d4e36
  id: gpu
  inputs: {devices: {pve1: {id: '10de:2204'}}}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"devices":"devices"}}}'}, devices: {pve1: {id: '10de:2204'}}, name: gpu}
- writes:
    - call: POST /cluster/mapping/usb
      body: '{"description":"pulumi-virt: unfinished create 8218af286063e999-0","id":"stick","map":["id=1d6b:0104,node=pve1,path=1-2"]}'
    - call: PUT /cluster/mapping/usb/stick
      body: '{"delete":"description","map":["id=1d6b:0104,node=pve1,path=1-2"]}'
  generated:
    cluster: c25abb7a032d4e36
  id: stick
  inputs: {devices: {pve1: {port: 1-2}}}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"devices":"devices"}}}'}, devices: {pve1: {port: 1-2}}, name: stick}
- writes:
    - call: POST /cluster/mapping/dir
      body: '{"description":"pulumi-virt: unfinished create 6c39387c95103036-0","id":"media","map":["node=pve1,path=/srv/media"]}'
    - call: PUT /cluster/mapping/dir/media
      body: '{"delete":"description","map":["node=pve1,path=/srv/media"]}'
  generated:
    cluster: c25abb7a032d4e36
  id: media
  inputs: {devices: {pve1: {path: /srv/media}}}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"devices":"devices"}}}'}, devices: {pve1: {path: /srv/media}}, name: media}
- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run 5c4781b5\npulumi-virt: unfinished create 18aa122e91604fb9-100","name":"left","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"smbios1":"uuid=3e601296-e5a6-45cc-92e7-81696033bd3f"}'
      byServer: true
    - call: POST /cluster/ha/resources
      body: '{"sid":"vm:100","state":"stopped"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"delete":"description"}'
  generated:
    cluster: c25abb7a032d4e36
  id: "100"
  inputs: {ha: {}, node: pve1, powerState: stopped}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","vmid":100,"node":"pve1","uuid":"3e601296-e5a6-45cc-92e7-81696033bd3f","applied":{"ha":""},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"}}}'}, addresses: {}, cpuType: x86-64-v2-AES, currentNode: pve1, ha: {maxRelocate: 1, maxRestart: 1, state: stopped}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {}, name: left, node: pve1, onBoot: true, osType: l26, pendingChanges: [], powerState: stopped, scsiController: virtio-scsi-single, smbios: {uuid: 3e601296-e5a6-45cc-92e7-81696033bd3f}, status: stopped, undeclared: [], vmId: 100, volumes: {}}
- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"cpu":"x86-64-v2-AES","description":"pulumi-virt: create origin ff71cf74\npulumi-virt: create run b64f563e\npulumi-virt: unfinished create da923d099aab179c-101","name":"right","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single","vmid":101}'
    - call: PUT /nodes/pve1/qemu/101/config
      body: '{"smbios1":"uuid=6134847e-34f1-4f63-8872-feecb06360d0"}'
      byServer: true
    - call: POST /cluster/ha/resources
      body: '{"sid":"vm:101","state":"stopped"}'
    - call: PUT /nodes/pve1/qemu/101/config
      body: '{"delete":"description"}'
  generated:
    cluster: c25abb7a032d4e36
  id: "101"
  inputs: {ha: {}, node: pve1, powerState: stopped}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","vmid":101,"node":"pve1","uuid":"6134847e-34f1-4f63-8872-feecb06360d0","applied":{"ha":""},"baseline":{"cpu":"x86-64-v2-AES","onboot":"1","ostype":"l26","scsihw":"virtio-scsi-single"}}}'}, addresses: {}, cpuType: x86-64-v2-AES, currentNode: pve1, ha: {maxRelocate: 1, maxRestart: 1, state: stopped}, ipv4Address: "", ipv6Address: "", isTemplate: false, keptVolumes: {}, macAddresses: {}, name: right, node: pve1, onBoot: true, osType: l26, pendingChanges: [], powerState: stopped, scsiController: virtio-scsi-single, smbios: {uuid: 6134847e-34f1-4f63-8872-feecb06360d0}, status: stopped, undeclared: [], vmId: 101, volumes: {}}
- writes:
    - call: POST /cluster/ha/rules
      body: '{"affinity":"positive","comment":"pulumi-virt: unfinished create 95f30a22df80f85e-0","resources":"vm:100,vm:101","rule":"together","type":"resource-affinity"}'
    - call: PUT /cluster/ha/rules/together
      body: '{"delete":"comment","type":"resource-affinity"}'
  generated:
    cluster: c25abb7a032d4e36
  id: together
  inputs: {affinity: together, vmIds: [100, 101]}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"affinity":"affinity","vmIds":"resources"}}}'}, affinity: together, name: together, vmIds: [100, 101]}
- writes:
    - call: POST /cluster/sdn/zones
      body: '{"type":"simple","zone":"lab"}'
    - call: PUT /cluster/sdn
  generated:
    cluster: c25abb7a032d4e36
  id: lab
  inputs: {simple: {}}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"simple":"type"}}}'}, name: lab, simple: {}}
- writes:
    - call: POST /cluster/sdn/vnets
      body: '{"vnet":"apps","zone":"lab"}'
    - call: POST /cluster/sdn/vnets/apps/subnets
      body: '{"subnet":"10.0.0.0/24","type":"subnet"}'
    - call: PUT /cluster/sdn
  generated:
    cluster: c25abb7a032d4e36
  id: apps
  inputs: {subnets: {10.0.0.0/24: {}}, zone: lab}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"subnets":"subnets","zone":"zone"}}}'}, name: apps, subnets: {10.0.0.0/24: {}}, zone: lab}
- writes:
    - call: DELETE /cluster/sdn/vnets/apps/subnets/lab-10.0.0.0-24
    - call: POST /cluster/sdn/vnets/apps/subnets
      body: '{"subnet":"10.2.0.0/24","type":"subnet"}'
    - call: PUT /cluster/sdn
  generated:
    cluster: c25abb7a032d4e36
  id: apps
  inputs: {subnets: {10.2.0.0/24: {}}, zone: lab}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"c25abb7a032d4e36","applied":{"subnets":"subnets","zone":"zone"}}}'}, name: apps, subnets: {10.2.0.0/24: {}}, zone: lab}
