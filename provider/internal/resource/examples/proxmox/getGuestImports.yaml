variables:
  found:
    fn::invoke:
      function: virt:proxmox:getGuestImports
outputs:
  resources: ${found.resources}
