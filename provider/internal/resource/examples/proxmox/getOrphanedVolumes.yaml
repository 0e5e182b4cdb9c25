variables:
  found:
    fn::invoke:
      function: virt:proxmox:getOrphanedVolumes
outputs:
  orphans: ${found.volumes}
