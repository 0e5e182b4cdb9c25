package opennebula

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// The planners' tests build what an inspection would have found, and need no server.

const (
	ourUser = 5
	ourVMID = 7
)

// vmIn makes our VM in a state. One that is not on hold has been on host 1.
func vmIn(s state, pairs ...string) vm {
	e := newElement("VM", "ID", strconv.Itoa(ourVMID), "NAME", "web", "UID", strconv.Itoa(ourUser), "STIME", "1000",
		"TEMPLATE/MEMORY", "1024", "TEMPLATE/CPU", "1")
	if n := slices.Index(stateNames, string(s)); n >= 0 {
		e.set("STATE", strconv.Itoa(n))
	} else {
		e.set("STATE", strconv.Itoa(active))
		e.set("LCM_STATE", strconv.Itoa(slices.Index(lcmNames, string(s))))
	}
	if s != stateHold {
		e.set("DEPLOY_ID", "one-7")
		e.add(newElement("HISTORY_RECORDS").add(newElement("HISTORY", "SEQ", "0", "HID", "1", "HOSTNAME", "kvm1")))
	}
	for pair := range slices.Chunk(pairs, 2) {
		e.set(pair[0], pair[1])
	}
	return vm{e}
}

func (v vm) with(devices ...*element) vm {
	v.find("TEMPLATE").add(devices...)
	return v
}

func ownDiskAt(target string) *element {
	return newElement("DISK", "TARGET", target, "DISK_ID", "1", "IMAGE_ID", "20", "SIZE", "1024", markDevice, ownDisk)
}

func borrowedDiskAt(target string, pairs ...string) *element {
	return newElement("DISK", append([]string{"TARGET", target, "IMAGE_ID", "30", "IMAGE", "data", "PERSISTENT", "YES", markDevice, borrowedDisk}, pairs...)...)
}

// imageNamed makes a ready image of ours, of 1G, on datastore 1.
func imageNamed(id int, name string, pairs ...string) *element {
	return newElement("IMAGE", append([]string{
		"ID", strconv.Itoa(id), "NAME", name, "UID", strconv.Itoa(ourUser), "STATE", strconv.Itoa(imageReady),
		"SIZE", "1024", "DATASTORE_ID", "1", "DATASTORE", "default",
	}, pairs...)...)
}

// catalogWith lists two hosts, networks and image datastores, a template, and the given images.
func catalogWith(listed ...*element) catalog {
	named := func(id, name string, pairs ...string) *element {
		return newElement("OBJECT", append([]string{"ID", id, "NAME", name}, pairs...)...)
	}
	room := []string{"HOST_SHARE/MAX_MEM", "4194304", "HOST_SHARE/MEM_USAGE", "0", "HOST_SHARE/MAX_CPU", "400", "HOST_SHARE/CPU_USAGE", "0"}
	return catalog{
		session: session{release: []int{6, 10}, user: ourUser, group: 1},
		pools: map[kind][]*element{
			hosts:      {named("1", "kvm1", room...), named("2", "kvm2", room...)},
			networks:   {named("1", "lan"), named("2", "dmz")},
			datastores: {named("1", "default", "TYPE", "0"), named("2", "fast", "TYPE", "0")},
			templates:  {named("3", "base")},
			images:     listed,
		},
	}
}

func factsOf(v vm, listed ...*element) facts {
	return facts{
		vm: v, catalog: catalogWith(listed...), previewed: func(string) bool { return false },
		spec: Spec{DefaultName: "web", Marker: "resource", Settings: map[string]Setting{}},
	}
}

func (f *facts) declare(address, path, value string) {
	f.spec.Settings[address] = Setting{Value: value, Paths: input.Paths{path}}
}

// assertPlan compares the steps or, if problem is set, looks for that among the problems, which forbid all steps.
func assertPlan[E any](t *testing.T, p lifecycle.Plan[E], steps []string, problem string) {
	t.Helper()
	if problem != "" {
		assert.ErrorContains(t, p.Problems.Err(), problem)
		return
	}
	assert.Empty(t, p.Problems)
	assert.Equal(t, steps, p.Texts())
}
