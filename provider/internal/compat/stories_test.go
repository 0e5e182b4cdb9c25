package compat

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// story is a series of ups by a release. The last one is the operation that a later release must finish.
type story struct {
	name   string
	server func(*testing.T) server
	steps  []step
	// interruptAt is the write of the operation at which the release got Ctrl-C, if it did.
	interruptAt int
	// rebuilds is set if the operation is a rebuild.
	rebuilds bool
	// starts is how often the operation starts a VM.
	starts int
	// want is the picture of the server once the operation is finished.
	want []string
}

// step is an up that creates or changes one resource.
type step struct {
	name     string
	resource pt.Resource
}

// programAfter returns the program of the first n steps.
func (s story) programAfter(n int) program {
	p := program{}
	for _, step := range s.steps[:n] {
		p[step.name] = step.resource
	}
	return p
}

// interrupted is the same story, in which the release stored the partial state that Ctrl-C leaves.
func (s story) interrupted(write int) story {
	s.name, s.interruptAt = s.name+"-interrupted", write
	return s
}

func stories() map[string]story {
	all := map[string]story{}
	add := func(platform string, newServer func(*testing.T) server, list []story) {
		for _, s := range list {
			s.server = newServer
			all[platform+"-"+s.name] = s
		}
	}
	add("proxmox", newProxmox, slices.Concat(vmStories(), containerStories(), rebuildAndBackupStories(), []story{configurationStory()}))
	add("opennebula", newOpenNebula, openNebulaStories())
	return all
}

func TestEveryResourceIsInAStory(t *testing.T) {
	missing := maps.Clone(records)
	for _, s := range stories() {
		for _, step := range s.steps {
			delete(missing, step.resource.Type)
		}
	}
	assert.Empty(t, missing)
}
