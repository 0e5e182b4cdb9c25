name: import-all
runtime: yaml
description: Lists every guest of a cluster for `pulumi import --file`

outputs:
  resources:
    fn::invoke: {function: "virt:proxmox:getGuestImports", return: resources}
