package compat

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/kolo/xmlrpc"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

const templateImage = 0

type openNebulaServer struct {
	*sim.Cloud
	t *testing.T
}

func newOpenNebula(t *testing.T) server { return openNebulaServer{newCloud(t), t} }

func (s openNebulaServer) newStack(watch func(write)) *pt.Stack {
	s.Intercept(func(r sim.Request) sim.Fault {
		if !strings.Contains(r.Method, ".info") && !strings.HasPrefix(r.Method, "one.system.") {
			watch(write{Call: r.Method, Params: r.Params})
		}
		return sim.Fault{}
	})
	return openNebulaStack(s.t, s.Cloud)
}

func (s openNebulaServer) replay(ctx context.Context, w write) {
	user, password := s.Credentials()
	call, err := xmlrpc.EncodeMethodCall(w.Call, append([]any{user + ":" + password}, w.Params...)...)
	require.NoError(s.t, err)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, sim.TransportURL, bytes.NewReader(call))
	require.NoError(s.t, err)
	request.Header.Set("Content-Type", "text/xml")
	response, err := s.Transport().RoundTrip(request)
	require.NoError(s.t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	require.Contains(s.t, string(reply), "<boolean>1</boolean>", "replaying %s", w.Call)
}

// field returns the text of the first element of that name in an object.
func (s openNebulaServer) field(method string, id int, name string) string {
	info, err := s.Call(method, id)
	require.NoError(s.t, err)
	found := regexp.MustCompile("<" + name + `>(?:<!\[CDATA\[)?(\w+)`).FindStringSubmatch(fmt.Sprint(info))
	require.NotNil(s.t, found, "%s has no %s", method, name)
	return found[1]
}

func (s openNebulaServer) generated() map[string]string {
	values := map[string]string{"key": releasedHash(s.field("one.user.info", 0, "TOKEN_PASSWORD"))}
	inventory := s.Inventory()
	for id := range inventory.VMs {
		born := s.field("one.vm.info", id, "STIME")
		values[fmt.Sprint("VM ", id)] = born
		values[fmt.Sprint("kept by VM ", id)] = releasedHash(born)[:8] + "-kept"
	}
	for id := range inventory.Images {
		if id != templateImage {
			values[fmt.Sprint("image ", id)] = s.field("one.image.info", id, "REGTIME")
		}
	}
	return values
}

func (s openNebulaServer) fill() {
	inventory := s.Inventory()
	for id, image := range inventory.Images {
		require.NoError(s.t, s.WriteImage(id, contentPrefix+image.Name))
	}
	for id, name := range inventory.VMs {
		vm, _ := s.VM(id)
		for target := range vm.Disks {
			require.NoError(s.t, s.WriteDisk(id, target, contentPrefix+name+"/"+target))
		}
	}
}

func (s openNebulaServer) identities() (all []string) {
	for id := range s.Inventory().VMs {
		all = append(all, fmt.Sprint("VM ", id))
	}
	return all
}

func (s openNebulaServer) starts() (starts int) {
	for id := range s.Inventory().VMs {
		vm, _ := s.VM(id)
		starts += vm.Boots
	}
	return starts
}

var keptPrefix = regexp.MustCompile(`^one-\d+-[0-9a-f]{8}-`)

func (s openNebulaServer) picture() (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	inventory := s.Inventory()
	for id, name := range inventory.VMs {
		vm, _ := s.VM(id)
		add("%s is %s on %s with %d VCPU", name, vm.State, vm.Datastore, vm.VCPU)
		for target, disk := range vm.Disks {
			add("%s %s: %dM %s", name, target, disk.SizeMiB, content(disk.Content))
		}
		for _, mark := range []string{"PULUMI_VIRT_CREATING", "PULUMI_VIRT_RESTARTING"} {
			if vm.UserTemplate[mark] != "" {
				add("%s is marked %s", name, mark)
			}
		}
	}
	for id, image := range inventory.Images {
		if id != templateImage {
			add("image %s: %s %dM %s", keptPrefix.ReplaceAllString(image.Name, ""), image.Datastore, image.SizeMiB, content(image.Content))
		}
	}
	return lines
}
