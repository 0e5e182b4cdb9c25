package compat

import (
	"maps"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func (s *proxmoxServer) onlySeed() (id, content string) {
	for _, volume := range s.Volumes() {
		if strings.Contains(volume.ID, ":iso/virt-seed-") {
			require.Empty(s.t, id, "a second seed")
			id, content = volume.ID, string(volume.Data)
		}
	}
	require.NotEmpty(s.t, id)
	return id, content
}

func TestAReleasesSeedStaysUntilItsInputsChangeAndKeepsItsInstanceID(t *testing.T) {
	t.Parallel()
	eachRecording(t, false, func(t *testing.T, r recording) {
		if r.name != "create" || r.steps[0].resource.Type != "virt:proxmox:Vm" {
			return
		}
		synctest.Test(t, func(t *testing.T) {
			u := newUpgrade(t, r)
			u.replay(0, r.operation().Writes)
			u.load(0)
			server := u.server.(*proxmoxServer)
			edited := func(more props) program {
				web := r.steps[0].resource
				web.Inputs = maps.Clone(web.Inputs)
				maps.Copy(web.Inputs, more)
				return program{"web": web}
			}
			name, released := server.onlySeed()

			u.stack.MustUp(edited(props{"description": "unrelated"}))
			id, content := server.onlySeed()
			assert.Equal(t, name, id)
			assert.True(t, content == released, "the seed was written again")

			p := edited(props{"nics": props{"net0": props{"ipv4": "10.0.0.5/24"}}})
			said := u.stack.Preview(p).Said()
			if r.release == "0.1.0" {
				assert.Contains(t, said, "at the boot after that")
			} else {
				assert.Contains(t, said, "at its next boot")
				assert.NotContains(t, said, "at the boot after that")
			}
			u.stack.MustUp(p)
			_, content = server.onlySeed()
			instanceID := regexp.MustCompile(`instance-id: \S+`)
			require.Regexp(t, instanceID, released)
			assert.Equal(t, instanceID.FindString(released), instanceID.FindString(content))
			assert.Contains(t, content, "manage_etc_hosts")
			require.NoError(t, u.stack.Destroy().Err())
		})
	})
}
