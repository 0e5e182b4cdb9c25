variables:
  found:
    fn::invoke:
      function: virt:proxmox:getContainer
      arguments: {name: dns}
outputs:
  node: ${found.currentNode}
