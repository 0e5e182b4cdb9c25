package compat

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/pulumivirt/pulumi-virt/internal/version"
	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

var release = flag.Bool("release", false, "record what this version writes and stores under testdata/released")

const releasedDir = "testdata/released"

// server is a simulator whose writes can be recorded, and replayed on another.
type server interface {
	// newStack returns an empty stack on the server. Its provider passes each write to watch as it sends it.
	newStack(watch func(write)) *pt.Stack
	// replay sends a recorded write, which the server must accept.
	replay(ctx context.Context, w write)
	// generated lists by name the values in state that differ from one simulator to the next.
	generated() map[string]string
	// fill gives every disk a content of its own.
	fill()
	// identities lists what tells each VM from another that is made in its place.
	identities() []string
	// starts counts the starts of all VMs.
	starts() int
	// picture describes the VMs, their data and the marks of unfinished work.
	picture() []string
}

// recordedStep is what a release sent in one up, and what it then stored for that up's resource.
type recordedStep struct {
	Writes    []write
	Generated map[string]string
	ID        string
	Inputs    any  `yaml:",flow"`
	Outputs   any  `yaml:",flow"`
	Failed    bool `yaml:",omitempty"`
}

// write is one request that changes something.
type write struct {
	// Call is a method and a path on Proxmox, and a method on OpenNebula.
	Call   string
	Body   string `yaml:",omitempty"`
	Params []any  `yaml:",omitempty,flow"`
	// Upload is the content type of a body that is stored compressed.
	Upload string `yaml:",omitempty"`
	// ByServer is set if the provider did not send this. It gives a new VM the UUID and MACs that the server had drawn.
	ByServer bool `yaml:"byServer,omitempty"`
}

// secretKey is the only key of a map that stands for a secret.
const secretKey = "(secret)"

func toYAML(v property.Value) any {
	switch {
	case v.Secret():
		return map[string]any{secretKey: toYAML(v.WithSecret(false))}
	case v.IsArray():
		list := []any{}
		for _, element := range v.AsArray().All {
			list = append(list, toYAML(element))
		}
		return list
	case v.IsMap():
		m := map[string]any{}
		for key, element := range v.AsMap().All {
			m[key] = toYAML(element)
		}
		return m
	}
	return pt.Plain(v)
}

// fromYAML is the reverse of toYAML. It passes every text through replacer.
func fromYAML(stored any, replacer *strings.Replacer) property.Value {
	switch stored := stored.(type) {
	case string:
		return property.New(replacer.Replace(stored))
	case bool:
		return property.New(stored)
	case int:
		return property.New(float64(stored))
	case float64:
		return property.New(stored)
	case []any:
		list := []property.Value{}
		for _, element := range stored {
			list = append(list, fromYAML(element, replacer))
		}
		return property.New(list)
	case map[string]any:
		if secret, ok := stored[secretKey]; ok {
			return fromYAML(secret, replacer).WithSecret(true)
		}
		m := map[string]property.Value{}
		for key, element := range stored {
			m[key] = fromYAML(element, replacer)
		}
		return property.New(m)
	}
	return property.Value{}
}

// TestRecordThisRelease never overwrites a recording, since later code would put its own work in a release's place.
func TestRecordThisRelease(t *testing.T) {
	if !*release {
		t.Skip("-release records this version")
	}
	dir := filepath.Join(releasedDir, version.Version)
	require.NoDirExists(t, dir)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	for name, s := range stories() {
		synctest.Test(t, func(t *testing.T) {
			text, err := yaml.Marshal(record(t, s))
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(filepath.Join(dir, name+".yaml"), text, 0o644))
		})
	}
}

func record(t *testing.T, s story) (steps []recordedStep) {
	var mu sync.Mutex
	var stack *pt.Stack
	var writes []write
	sent, interruptAt := 0, 0
	server := s.server(t)
	stack = server.newStack(func(w write) {
		mu.Lock()
		defer mu.Unlock()
		writes = append(writes, w)
		if w.ByServer {
			return
		}
		sent++
		if sent == interruptAt {
			stack.Interrupt()
		}
	})
	for i, step := range s.steps {
		writes, sent = nil, 0
		if i == len(s.steps)-1 {
			interruptAt = s.interruptAt
		}
		result := stack.Up(s.programAfter(i + 1))
		time.Sleep(calm)
		require.Len(t, result.Ops, 1, "step %d of %s must change only its resource", i, s.name)
		require.Equal(t, interruptAt > 0, result.Err() != nil, "step %d of %s: %v", i, s.name, result.Err())
		stored := stack.Get(step.name)
		steps = append(steps, recordedStep{
			Writes: writes, Generated: server.generated(), ID: stored.ID, Failed: stored.Failed,
			Inputs: toYAML(property.New(stored.Checked)), Outputs: toYAML(property.New(stored.Outputs)),
		})
	}
	return steps
}
