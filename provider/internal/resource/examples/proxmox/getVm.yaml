variables:
  found:
    fn::invoke:
      function: virt:proxmox:getVm
      arguments: {name: debian-12}
outputs:
  vmId: ${found.vmId}
