variables:
  found:
    fn::invoke:
      function: virt:proxmox:getVersion
outputs:
  version: ${found.version}
