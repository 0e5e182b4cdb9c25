variables:
  found:
    fn::invoke:
      function: virt:opennebula:getVm
      arguments: {name: dns}
outputs:
  status: ${found.status}
