variables:
  found:
    fn::invoke:
      function: virt:proxmox:getStorages
      arguments: {node: pve1}
outputs:
  storages: ${found.storages}
