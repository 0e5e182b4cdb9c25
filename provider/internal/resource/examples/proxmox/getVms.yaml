variables:
  found:
    fn::invoke:
      function: virt:proxmox:getVms
      arguments: {isTemplate: true}
outputs:
  templates: ${found.vms}
