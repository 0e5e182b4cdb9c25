resources:
  before-upgrade:
    type: virt:proxmox:Snapshot
    properties:
      vmId: 120
      name: before-v1 # Change this with each upgrade.
      skipIfMissing: true
      includeMemory: true
  web:
    type: virt:proxmox:Vm
    properties:
      vmId: 120
      clone: {name: debian-12}
      machine: pc-q35-8.2
    options:
      dependsOn: ["${before-upgrade}"]
