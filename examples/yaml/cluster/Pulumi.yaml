name: cluster
runtime: yaml
description: From a fresh cluster to running, firewalled guests that are backed up

config:
  nasServer: {type: string, default: nas.example.com}

resources:
  # The administrator's part, with the token in the environment.
  role:
    type: virt:proxmox:Role
    properties:
      name: Deployer
      privileges:
        - Datastore.AllocateSpace
        - Datastore.Audit
        - SDN.Use
        - VM.Allocate
        - VM.Audit
        - VM.Clone
        - VM.Config.CDROM
        - VM.Config.CPU
        - VM.Config.Cloudinit
        - VM.Config.Disk
        - VM.Config.HWType
        - VM.Config.Memory
        - VM.Config.Network
        - VM.Config.Options
        - VM.Migrate
        - VM.PowerMgmt
  user:
    type: virt:proxmox:User
    properties: {name: deploy@pve}
  grant:
    type: virt:proxmox:Acl
    properties: {path: /, user: "${user.name}", role: "${role.name}"}
  token:
    type: virt:proxmox:ApiToken
    properties: {user: "${user.name}", name: pulumi, privilegeSeparation: false}
    # So the guests are made after the grant, and destroyed before it.
    options: {dependsOn: ["${grant}"]}

  storage:
    type: virt:proxmox:Storage
    properties:
      name: guests
      nfs: {server: "${nasServer}", export: /export/guests}
      content: [images, rootdir, backup]
  zone:
    type: virt:proxmox:SdnZone
    properties:
      name: vlans
      vlan: {bridge: vmbr0}
  network:
    type: virt:proxmox:SdnVnet
    properties: {name: apps, zone: "${zone.name}", tag: 20}

  http:
    type: virt:proxmox:SecurityGroup
    properties:
      rules:
        - {action: ACCEPT, protocol: tcp, destinationPort: "80,443"}
  firewall:
    type: virt:proxmox:ClusterFirewall
    properties: {enabled: true}

  nightly:
    type: virt:proxmox:BackupJob
    properties:
      schedule: "02:00"
      storage: ${storage.name}
      vmIds: ["${web.vmId}", "${proxy.vmId}"]
      keep: {daily: 7}

  # The guests, with the token that was made above. The endpoint still comes from the environment.
  deployer:
    type: pulumi:providers:virt
    properties:
      proxmox: {apiToken: "${token.token}"}

  web:
    type: virt:proxmox:Vm
    options: {provider: "${deployer}"}
    properties:
      clone: {name: debian-12}
      disks:
        scsi0: {storage: "${storage.name}"}
      nics:
        net0: {bridge: "${network.name}", firewall: true, ipv4: dhcp}
      firewall:
        enabled: true
        rules:
          - securityGroup: ${http.name}
  proxy:
    type: virt:proxmox:Container
    options: {provider: "${deployer}"}
    properties:
      image: nas1:vztmpl/debian-12-standard.tar.zst
      disks:
        rootfs: {storage: "${storage.name}", size: 4G}
      nics:
        net0: {bridge: "${network.name}", firewall: true, ipv4: dhcp}
      firewall:
        enabled: true
        rules:
          - securityGroup: ${http.name}
