package tests

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
	"github.com/pulumivirt/pulumi-virt/tests/internal/pulumitest"
)

// storedFiles lists the content of every ISO and importable image.
func storedFiles(cluster *proxmoxsim.Cluster) (contents []string) {
	for _, volume := range cluster.Volumes() {
		if len(volume.Data) > 0 {
			contents = append(contents, string(volume.Data))
		}
	}
	return slices.Sorted(slices.Values(contents))
}

func TestAFileAssetIsUploadedAndFollowedByItsContent(t *testing.T) {
	t.Parallel()
	cluster, env := pulumitest.Proxmox(t, proxmoxsim.Options{})
	s := pulumitest.NewStack(t, env)
	const program = `
resources:
  image:
    type: virt:proxmox:Image
    properties:
      storage: local
      nodes: [%s]
      file: {fn::fileAsset: ./disk.img}
`
	s.Write("disk.img", "first")
	s.Program(program, "pve1")
	s.Preview().Says("upload ./disk.img to storage local on pve1")
	s.Up()
	s.RequireSettled()

	s.Program(program, "pve1, pve2")
	s.Up().Says("1 updated")
	assert.Equal(t, []string{"first", "first"}, storedFiles(cluster))

	s.Up("--replace", s.URN("virt:proxmox:Image", "image")).Says("1 replaced")
	assert.Equal(t, []string{"first", "first"}, storedFiles(cluster))

	s.Write("disk.img", "second")
	s.Up().Says("1 replaced")
	assert.Equal(t, []string{"second", "second"}, storedFiles(cluster))

	s.Destroy()
	assert.Empty(t, storedFiles(cluster))
}

func TestAnImportedImageHasNoDiff(t *testing.T) {
	t.Parallel()
	cluster, env := pulumitest.Proxmox(t, proxmoxsim.Options{})
	require.NoError(t, cluster.AddVolume(proxmoxsim.VolumeSpec{ID: "nas1:iso/debian.iso"}))
	s := pulumitest.NewStack(t, env)
	s.Program("resources: {}")
	s.Program(s.Import("virt:proxmox:Image", "installer", "nas1:iso/debian.iso"))
	s.RequireSettled()
}

func TestASeedsUserDataIsInNeitherOutputNorState(t *testing.T) {
	t.Parallel()
	cluster, env := pulumitest.Proxmox(t, proxmoxsim.Options{})
	s := pulumitest.NewStack(t, env)
	const program = `
resources:
  seed:
    type: virt:proxmox:CloudInit
    properties:
      storage: nas1
      userData: "#cloud-config\npassword: %s\n"
`
	s.Program(program, "hunter2")
	said := s.Preview().Output + s.Up().Output
	s.Program(program, "hunter3")
	said += s.Preview().Says("instanceId").Output + s.Up().Says("1 updated").Output
	s.RequireSettled()
	require.Len(t, storedFiles(cluster), 1)
	s.Program(program, "hunter4: x")
	said += s.TryUp().MustFail("line 2").Output

	assert.NotContains(t, said+s.State(), "hunter")
	s.Destroy()
	assert.Empty(t, storedFiles(cluster))
}
