variables:
  found:
    fn::invoke:
      function: virt:proxmox:getBackups
      arguments: {storage: nas1}
outputs:
  backups: ${found.backups}
