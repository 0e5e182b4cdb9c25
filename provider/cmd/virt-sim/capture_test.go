package main

import (
	"bytes"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const homeLab = `
nodes:
  - {name: alpha, cpus: 16, memory: 64G, bridges: [vmbr0]}
  - {name: beta, cpus: 8, memory: 32G, bridges: [vmbr0, vmbr1]}
storages:
  - {name: local, type: dir, content: [images, iso, vztmpl], capacity: 100G}
  - {name: tank, type: zfspool, content: [images, rootdir], nodes: [beta], sparse: true}
  - {name: ceph, type: rbd}
pools: [dev]
mappings: [{type: pci, name: gpu, nodes: [beta]}]
volumes:
  - {id: "local:iso/installer.iso", node: beta, size: 600M}
  - {id: "local:vztmpl/debian.tar.zst", node: beta, size: 120M}
vms:
  - {id: 9000, template: true, config: {name: base, scsi0: "ceph:4", scsi1: "local:1,format=qcow2", ide2: "ceph:cloudinit"}}
  - id: 100
    node: beta
    running: true
    pool: dev
    config:
      {name: db, cores: 2, scsi0: "tank:20,discard=on", efidisk0: "tank:1,efitype=4m", bios: ovmf, ide2: "local:iso/installer.iso,media=cdrom",
       net0: "virtio,bridge=vmbr1", hostpci0: mapping=gpu, description: "root password: SECRET", cipassword: SECRET, args: "-name SECRET"}
  - id: 200
    node: beta
    running: true
    container: true
    pool: dev
    config: {hostname: dns, ostemplate: "local:vztmpl/debian.tar.zst", rootfs: "tank:2", mp0: "tank:8,mp=/srv", description: SECRET}
users:
  - {id: audit@pve, grants: [{path: /, role: PVEAuditor}]}
  - {id: narrow@pve, grants: [{path: /nodes, role: PVEAuditor}, {path: /storage, role: PVEAuditor}]}
tokens:
  - {id: "audit@pve!capture", secret: SECRET}
  - {id: "narrow@pve!capture", secret: SECRET}
`

func serve(t *testing.T, file []byte) *sim.Cluster {
	spec, err := sim.ParseSpec(file)
	require.NoError(t, err, "%s", file)
	cluster, err := sim.New(sim.Options{Spec: spec})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func captured(t *testing.T, cluster *sim.Cluster, token string) ([]byte, error) {
	env := map[string]string{"PROXMOX_VE_ENDPOINT": "https://sim.test:8006", "PROXMOX_VE_API_TOKEN": token}
	var out bytes.Buffer
	err := printCapture(t.Context(), httpclient.Host{Getenv: func(name string) string { return env[name] }, Transport: cluster.Transport()}, &out)
	return out.Bytes(), err
}

func TestACaptureIsALikenessWithNoSecretAndWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		original := serve(t, []byte(homeLab))
		_, err := original.Do(http.MethodPost, "/nodes/alpha/qemu/9000/clone", map[string]string{"newid": "101", "name": "linked"})
		require.NoError(t, err)
		file, err := captured(t, original, "audit@pve!capture=SECRET")
		require.NoError(t, err)
		assert.NotContains(t, string(file), "SECRET")
		assert.NotContains(t, string(file), "$5$")
		assert.Equal(t, 1, bytes.Count(file, []byte("# ")), "nothing is left out:\n%s", file)
		for _, r := range original.Requests() {
			assert.Equal(t, http.MethodGet, r.Method, r.Path)
		}

		likeness := serve(t, file)
		for _, id := range []int{100, 200, 9000} {
			want, _ := original.VM(id)
			got, found := likeness.VM(id)
			require.True(t, found, id)
			assert.Equal(t, []string{want.Node, want.Status}, []string{got.Node, got.Status})
			for _, key := range []string{"name", "hostname", "template", "cores", "scsi0", "scsi1", "efidisk0", "ide2", "net0", "hostpci0", "rootfs", "mp0"} {
				assert.Equal(t, want.Config[key], got.Config[key], "%s of %d", key, id)
			}
		}
		clone, _ := likeness.VM(101)
		assert.Equal(t, "ceph:vm-101-disk-0,size=4G", clone.Config["scsi0"])
		assert.Contains(t, string(file), "pool: dev")
		again, err := captured(t, likeness, likeness.Token())
		require.NoError(t, err)
		assert.Equal(t, string(file), string(again))
	})
}

func TestACaptureSaysWhatItCannotSee(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := serve(t, []byte(homeLab))
		_, err := captured(t, cluster, "narrow@pve!capture=SECRET")
		assert.ErrorContains(t, err, "VM.Audit on /vms")

		require.NoError(t, cluster.SetNodeDown("beta", true))
		file, err := captured(t, cluster, "audit@pve!capture=SECRET")
		require.NoError(t, err)
		assert.Contains(t, string(file), "# Node beta is offline")
		assert.Len(t, serve(t, file).VMs(), 1)
	})
}
