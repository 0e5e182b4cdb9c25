variables:
  found:
    fn::invoke:
      function: virt:proxmox:getContainers
      arguments: {tags: [web]}
outputs:
  containers: ${found.containers}
