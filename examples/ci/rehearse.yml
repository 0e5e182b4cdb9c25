# Copy this to .github/workflows in a project whose Pulumi.yaml names the plugin. See docs/teams.md.
name: Rehearse
on: pull_request
permissions:
  contents: read
env:
  MIRROR: https://mirror.example.com/pulumi-virt
  VIRT_VERSION: 0.2.0
  PULUMI_BACKEND_URL: file://~
  PULUMI_CONFIG_PASSPHRASE: rehearsal
jobs:
  rehearse:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: pulumi/actions@v6 # With no command, it only installs the CLI.
      - name: Install the plugin, the SDK and the simulator
        run: |
          pulumi install
          curl -fsSL "$MIRROR/virt-sim-v$VIRT_VERSION-linux-amd64.tar.gz" | tar -xz virt-sim
      - name: Create, preview again and destroy
        run: |
          ./virt-sim proxmox > sim.env & # Add --cluster cluster.yaml for a likeness of your own.
          timeout 30 sh -c 'until grep -q "# ready" sim.env; do sleep 0.1; done'
          . ./sim.env
          pulumi stack init rehearsal
          pulumi up --yes
          pulumi preview --refresh --expect-no-changes
          pulumi destroy --yes
