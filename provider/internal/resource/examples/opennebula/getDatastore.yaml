variables:
  found:
    fn::invoke:
      function: virt:opennebula:getDatastore
      arguments: {name: default}
outputs:
  free: ${found.free}
