version: "2"
run:
  timeout: 30m
linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocyclo
    - misspell
    - nilerr
    - unconvert
  settings:
    # Each package imports only those below it. docs/architecture.md has the diagram.
    depguard:
      rules:
        basics:
          files: ["**/provider/internal/input/*.go", "**/provider/internal/collections/*.go", "**/provider/internal/redact/*.go", "**/provider/internal/referee/*.go", "!$test"]
          list-mode: lax
          deny: &ours
            - pkg: github.com/pulumivirt/pulumi-virt/provider
              desc: it is not below this package in docs/architecture.md
        lifecycle:
          files: ["**/provider/internal/lifecycle/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
        helpers:
          files: ["**/provider/internal/cloudinit/*.go", "**/provider/internal/imagefile/*.go", "**/provider/internal/httpclient/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
        api:
          files: ["**/provider/internal/proxmox/api/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/httpclient
        cluster:
          files: ["**/provider/internal/proxmox/cluster/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/httpclient
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api
        files:
          files: ["**/provider/internal/proxmox/files/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster
            - github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit
            - github.com/pulumivirt/pulumi-virt/provider/internal/imagefile
        rules:
          files: ["**/provider/internal/proxmox/rules/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster
        object-kinds:
          files: ["**/provider/internal/proxmox/object/*/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/rules
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object
        guest-and-object:
          files: ["**/provider/internal/proxmox/guest/*.go", "**/provider/internal/proxmox/object/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/rules
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster
        backup:
          files: ["**/provider/internal/proxmox/backup/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest
        qemu-and-lxc:
          files: ["**/provider/internal/proxmox/qemu/*.go", "**/provider/internal/proxmox/lxc/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest
            - github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit
        proxmox:
          files: ["**/provider/internal/proxmox/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/httpclient
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/
        opennebula:
          files: ["**/provider/internal/opennebula/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/httpclient
            - github.com/pulumivirt/pulumi-virt/provider/internal/redact
        kit:
          files: ["**/provider/internal/resource/kit/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/redact
        proxmox-resources:
          files: ["**/provider/internal/resource/proxmox/**", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit
            - github.com/pulumivirt/pulumi-virt/provider/internal/imagefile
            - github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit
            - github.com/pulumivirt/pulumi-virt/provider/internal/resource/config
            - github.com/pulumivirt/pulumi-virt/provider/internal/proxmox
            - github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox
        opennebula-resources:
          files: ["**/provider/internal/resource/opennebula/*.go", "!$test"]
          list-mode: lax
          deny: *ours
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/input
            - github.com/pulumivirt/pulumi-virt/provider/internal/collections
            - github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle
            - github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit
            - github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit
            - github.com/pulumivirt/pulumi-virt/provider/internal/resource/config
            - github.com/pulumivirt/pulumi-virt/provider/internal/opennebula
        simulators:
          files: ["**/provider/sim/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/pulumivirt/pulumi-virt/provider/internal
              desc: a simulator must be able to disagree with the driver
          allow:
            - github.com/pulumivirt/pulumi-virt/provider/internal/referee
        go-proxmox:
          files: ["**/provider/**", "!**/provider/internal/proxmox/api/*.go", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/luthermonson/go-proxmox
              desc: only proxmox/api talks to the server
        pulumi:
          files: ["**/provider/internal/{lifecycle,proxmox,opennebula,input}/**", "!$test"]
          list-mode: lax
          deny:
            - pkg: github.com/pulumi
              desc: Pulumi's types stay in the resource packages
    gocyclo:
      min-complexity: 20
    misspell:
      ignore-rules:
        - cancelled
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
