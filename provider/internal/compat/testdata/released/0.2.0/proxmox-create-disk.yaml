- writes:
    - call: POST /nodes/pve1/qemu
      body: '{"boot":"n","description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"4cbd0b6d\",\"slot\":\"scsi0\"}\n\npulumi-virt: create origin ff71cf74\npulumi-virt: create run 19e27368\npulumi-virt: unfinished create 0b0f0f63ae423041-100","memory":"16","name":"disk-data","protection":"1","scsi0":"cephpool:1,backup=0","vmid":100}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"smbios1":"uuid=aeb0bdc2-c12b-4441-b245-f229230c6cc1"}'
      byServer: true
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"tags":"pulumi-disk"}'
    - call: PUT /nodes/pve1/qemu/100/config
      body: '{"description":"This VM only holds the volume of a Pulumi Disk resource. Do not start, change or delete it.\n\npulumi-virt: disk {\"version\":1,\"token\":\"4cbd0b6d\",\"slot\":\"scsi0\"}"}'
  generated:
    cluster: 284a97e81caa3155
  id: 100-4cbd0b6d
  inputs: {node: pve1, restart: auto, size: 1G, storage: cephpool}
  outputs: {__virt: {(secret): '{"version":1,"record":{"cluster":"284a97e81caa3155","vmid":100,"node":"pve1","uuid":"aeb0bdc2-c12b-4441-b245-f229230c6cc1","volumes":{"scsi0":"cephpool:vm-100-disk-0"}}}'}, currentNode: pve1, format: raw, node: pve1, restart: auto, size: 1G, storage: cephpool, volume: 'cephpool:vm-100-disk-0'}
