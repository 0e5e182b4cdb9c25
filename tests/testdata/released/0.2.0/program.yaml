resources:
  image:
    type: virt:proxmox:Image
    properties: {storage: nas1, url: "https://images.example/debian-12.qcow2"}
  seed:
    type: virt:proxmox:CloudInit
    properties: {storage: nas1, hostname: shared, userData: "#cloud-config\npackages: [git]\n"}
  data:
    type: virt:proxmox:Disk
    properties: {storage: cephpool, size: 2G, node: pve1}
  vm:
    type: virt:proxmox:Vm
    properties:
      vmId: 200
      node: pve1
      clone: {name: debian-12}
      cores: 4
      memory: 4 GiB
      tags: [Web, db]
      forceStop: true
      disks:
        scsi0: {storage: local-lvm, size: 8G, discard: true}
        scsi1: {diskId: "${data.id}", serial: data}
      nics:
        net0: {vlan: 10, ipv4: 10.0.0.5/24, gateway4: 10.0.0.1}
      cloudInit: {user: admin, password: for-tests, userData: "#cloud-config\npackages: [curl]\n"}

  # Only the state of the resources below is reopened, not what they have on a server.
  pool:
    type: virt:proxmox:Pool
    properties: {comment: released}
  state-only:
    type: virt:proxmox:Vm
    properties:
      pool: ${pool.name}
      powerState: stopped
      ha: {nodes: [pve2]}
      firewall: {}
  snapshot:
    type: virt:proxmox:Snapshot
    properties:
      vmId: ${state-only.vmId}
  state-only-group:
    type: virt:proxmox:VmGroup
    properties:
      count: 1
      vm: {powerState: stopped}
  state-only-container:
    type: virt:proxmox:Container
    properties:
      image: nas1:vztmpl/debian-12-standard.tar.zst
      disks:
        rootfs: {storage: cephpool, size: 2G}
  backup:
    type: virt:proxmox:Backup
    properties: {vmId: "${state-only-container.vmId}", storage: nas1}
  nightly:
    type: virt:proxmox:BackupJob
    properties: {schedule: "02:00", storage: nas1, vmIds: ["${state-only-container.vmId}"]}
  user:
    type: virt:proxmox:User
    properties: {name: ci@pve, password: only for tests}
  token:
    type: virt:proxmox:ApiToken
    properties: {user: "${user.name}"}
  one-image:
    type: virt:opennebula:Image
    properties: {name: released, datastore: default, url: "https://images.example/debian-12.qcow2"}
  one-disk:
    type: virt:opennebula:Disk
    properties: {datastore: fast, size: 2G}
  one-vm:
    type: virt:opennebula:Vm
    properties:
      template: debian-12
      tags: {role: released}
      disks:
        vdb: {diskId: "${one-disk.id}"}
      cloudInit: {user: admin, password: for-tests}
