resources:
  seed:
    type: virt:proxmox:CloudInit
    properties:
      node: pve1
      storage: nas1
      hostname: web
      userData: |
        #cloud-config
        packages: [nginx]
  web:
    type: virt:proxmox:Vm
    properties:
      clone: {name: debian-12}
      cloudInit: {seed: "${seed.volume}"}
