variables:
  found:
    fn::invoke:
      function: virt:opennebula:getTemplate
      arguments: {name: debian-12}
outputs:
  templateId: ${found.templateId}
