- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"n","description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"7836c521\",\"slot\":\"scsi0\"}\n\npulumi-virt: unfinished create 0b0f0f63ae423041-100","memory":"16","name":"disk-data","protection":"1","scsi0":"cephpool:1,backup=0","tags":"pulumi-disk","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"smbios1":"uuid=886bbf67-05e0-4472-b21e-552b932443a8"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"7836c521\",\"slot\":\"scsi0\"}"}'
  generated:
    cluster: eca53dc7fdd5d7b0
  id: 100-7836c521
  inputs: {node: pve1, restart: auto, size: 1G, storage: cephpool}
  outputs: {__virt: '{"version":1,"record":{"cluster":"eca53dc7fdd5d7b0","vmid":100,"node":"pve1","uuid":"886bbf67-05e0-4472-b21e-552b932443a8","volumes":{"scsi0":"cephpool:vm-100-disk-0"}}}', currentNode: pve1, format: raw, node: pve1, restart: auto, size: 1G, storage: cephpool, volume: 'cephpool:vm-100-disk-0'}
