variables:
  found:
    fn::invoke:
      function: virt:opennebula:getImage
      arguments: {name: debian-12}
outputs:
  imageId: ${found.imageId}
