variables:
  found:
    fn::invoke:
      function: virt:proxmox:getNodes
outputs:
  nodes: ${found.nodes}
