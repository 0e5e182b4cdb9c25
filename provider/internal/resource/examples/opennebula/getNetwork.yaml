variables:
  found:
    fn::invoke:
      function: virt:opennebula:getNetwork
      arguments: {name: private}
outputs:
  networkId: ${found.networkId}
