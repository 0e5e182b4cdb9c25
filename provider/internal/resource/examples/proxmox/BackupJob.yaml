resources:
  web:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
  nightly:
    type: virt:proxmox:BackupJob
    properties:
      schedule: "02:00"
      storage: nas1
      vmIds: ["${web.vmId}"]
      keep: {daily: 7, weekly: 4}
      notification: {mailTo: [ops@example.com], mailOn: failure}
