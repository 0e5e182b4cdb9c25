package proxmox_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/pulumi/pulumi/sdk/v3/go/property"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// inGroup begins the type of a VmGroup's child. The tests under tests/ run the component itself.
const inGroup = "virt:proxmox:VmGroup$"

// members is what a VmGroup registers. nodes has the digits of their names: "13" is pve1 and pve3.
func members(count int, nodes string, inputs ...props) program {
	var names list
	for _, digit := range nodes {
		names = append(names, "pve"+string(digit))
	}
	p := program{}
	for i := range count {
		name := fmt.Sprint("etcd-", i+1)
		own := props{"clone": debian["clone"], "name": name, "restartGroup": "etcd", "node": names[i%len(names)], "nodes": names}
		p[name] = pt.Resource{Type: inGroup + vmToken, Inputs: vm(append([]props{own}, inputs...)...).Inputs}
	}
	return p
}

// places returns the digit of each member's node.
func (w *world) places() (digits string) {
	for i := 1; w.Get(fmt.Sprint("etcd-", i)) != nil; i++ {
		digits += strings.TrimPrefix(w.vm(fmt.Sprint("etcd-", i)).Node, "pve")
	}
	return digits
}

// moves applies a program, and requires the members' places, how many are touched, and that preview knew where they go.
func (w *world) moves(p program, touched int, places string) {
	preview := w.Preview(p)
	assert.Len(w.t, w.up(p).Ops, touched, places)
	assert.Equal(w.t, places, w.places())
	for name, outputs := range preview.Outputs {
		assert.Equal(w.t, w.Output(name, "currentNode"), pt.Plain(pt.At(outputs, "currentNode")), name)
	}
}

func fourNodes() sim.Options {
	spec := sim.DefaultSpec()
	fourth := spec.Nodes[2]
	fourth.Name = "pve4"
	spec.Nodes = append(spec.Nodes, fourth)
	return sim.Options{Spec: spec}
}

func TestEditingAGroupsNodesMovesTheFewestMembers(t *testing.T) {
	simulate(t, fourNodes(), func(w *world) {
		w.moves(members(5, "123"), 5, "12312")
		w.moves(members(5, "13"), 2, "13311")
		w.moves(members(5, "31"), 0, "13311")
		w.moves(members(6, "31"), 1, "133113")
		w.moves(members(3, "31"), 3, "133")
		w.moves(members(3, "123"), 1, "123")
		w.moves(members(3, "134"), 1, "143")
		w.moves(members(4, "1342"), 1, "1432")
		w.destroy()
	})
}

func TestAMemberThatIsMovedByHandGoesBack(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.up(members(2, "12"))
		p := members(2, "321")
		w.moves(p, 1, "32")
		p = members(2, "132")
		w.moves(p, 0, "32")
		migrate := func(name, node string) {
			w.byHand(http.MethodPost, w.path(w.id(name), "/migrate"), "target", node, "online", "1")
			require.NoError(t, w.Refresh().Err())
			require.NoError(t, w.Refresh().Err())
		}
		migrate("etcd-2", "pve1")
		w.moves(p, 1, "32")
		migrate("etcd-1", "pve1") // It is that node's turn.
		w.moves(p, 0, "12")
		migrate("etcd-1", "pve3")
		w.moves(p, 1, "12")
		w.destroy()
	})
}

func TestMembersFromBeforeTheyHadAHomeKeepTheirPlaces(t *testing.T) {
	for nodes, places := range map[string]string{"123": "12312", "13": "13311", "321": "12312"} {
		simulate(t, sim.Options{}, func(w *world) {
			w.up(members(5, "123", props{"nodes": nil}))
			for _, name := range w.Names() {
				stored := w.Get(name)
				record := regexp.MustCompile(`"home":"\w+",`).ReplaceAllString(w.Output(name, "__virt").(string), "")
				stored.Outputs = stored.Outputs.Set("__virt", property.New(record)).Delete("undeclared")
			}
			writes := w.writes(func() { w.up(members(5, nodes)) })
			assert.Equal(t, places, w.places())
			assert.Equal(t, nodes != "13", len(writes) == 0)
			w.destroy()
		})
	}
}

func TestAMembersLocalDiskFollowsItAndAReplacementStays(t *testing.T) {
	withDisks := func(p program, nodes ...string) program {
		for i, node := range nodes {
			name := fmt.Sprint("etcd-", i+1)
			p[name].Inputs["disks"] = props{"scsi1": props{"diskId": pt.Ref{Resource: name + "-data", Output: "id"}}}
			p[name+"-data"] = pt.Resource{Type: inGroup + diskToken, Inputs: props{"storage": "local-lvm", "size": "1G", "node": node}}
		}
		return p
	}
	simulate(t, fourNodes(), func(w *world) {
		w.up(withDisks(members(3, "123"), "pve1", "pve2", "pve3"))
		require.NoError(t, w.cluster.Write(w.id("etcd-2"), "scsi1", "the second's data"))
		p := withDisks(members(3, "134"), "pve1", "pve3", "pve4")
		w.moves(p, 1, "143")
		assert.Equal(t, []int{1, 2, 1}, []int{w.vm("etcd-1").Boots, w.vm("etcd-2").Boots, w.vm("etcd-3").Boots})

		second := p["etcd-2"]
		second.Inputs["clone"], second.ReplaceOnChanges = props{"vmId": 9000}, []string{"clone"}
		p["etcd-2"] = second
		w.moves(p, 1, "143")
		assert.Equal(t, "the second's data", w.vm("etcd-2").Volumes["scsi1"].Token)
		w.destroy()
	})
}

func TestAnotherStacksNamesakesDoNotPlaceANewGroup(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		require.NoError(t, w.stack("other", w.cluster.Token()).Up(members(3, "1")).Err())
		w.keep()
		w.moves(members(3, "123"), 3, "123")
		w.destroy()
	})
}

func TestOnlyAMemberMayHaveBothNodeAndNodes(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.refused(one(props{"node": "pve1", "nodes": list{"pve1"}}), "nodes: cannot be combined with node")
	})
}

func TestAMembersMessagesNameTheGroupsInputs(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		for says, inputs := range map[string]props{
			"vm.disks.scsi0.storage: ":                 {"disks": props{"scsi0": props{"storage": "cephpol"}}},
			"etcd-1: nodes: ":                          {"node": "pve9", "nodes": list{"pve9"}},
			"etcd-1: vm.node: ":                        {"node": "pve9", "nodes": nil},
			"etcd-1: firstVmId: ":                      {"vmId": 9000},
			"Set vm.agent: true, or use vm.waitFor:":   {"agent": false, "waitFor": "agent"},
			"vm.clone: needs either name or vmId":      {"clone": props{}},
			"vm.memory: must be at least 16M":          {"memory": "1M"},
			"vm.absent: net0 is also declared in vm.n": {"absent": list{"net0"}, "nics": props{"net0": props{}}},
		} {
			w.fails(w.Up(members(1, "1", inputs)), says)
		}
		w.fails(w.Up(program{"data": {Type: inGroup + diskToken, Inputs: props{"storage": "cephpol", "size": "1G"}}}), "dataDisks.storage: ")
		w.fails(w.Up(program{"vm": {Type: "my:app:Cluster$" + vmToken, Inputs: props{"memory": "1M"}}}), "vm: memory: must be")

		w.up(members(1, "1", props{"nics": props{"net0": props{}}}))
		said := w.Preview(members(1, "1", props{"clone": props{"vmId": 9000}, "cores": pt.Unknown{}, "memory": "3G"})).Said()
		for _, phrase := range []string{"set vm.rebuild: auto", "runs: vm.cores.", "set vm.absent: [net0]", "restart, for: memory"} {
			assert.Contains(t, said, phrase)
		}
		w.destroy()
	})
}

func TestPreviewWarnsOfMembersThatAreReplacedTogether(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		group := func(name string) props { return props{"restartGroup": name} }
		declared := map[string]props{
			"a1": group("a"), "a2": group("a"), "b": group("b"), "free1": nil, "free2": nil,
			"off": {"restartGroup": "b", "powerState": "stopped"},
		}
		replacing := func(names ...string) program {
			p := members(2, "12")
			for name, inputs := range declared {
				p[name] = vm(debian, inputs)
			}
			for _, name := range names {
				r := p[name]
				r.Inputs["clone"], r.ReplaceOnChanges = props{"vmId": 9000}, []string{"clone"}
				p[name] = r
			}
			return p
		}
		w.up(replacing())
		assert.Empty(t, w.Preview(replacing("a1", "b", "off", "free1", "free2", "etcd-2")).Warnings)

		preview := w.Preview(replacing("a1", "a2"))
		assert.Len(t, preview.Warnings, 1)
		assert.Regexp(t, `"a[12]" and "a[12]" are both replaced, and go down together.* set rebuild: auto \(docs/rebuilds.md\)`, preview.Said())
		assert.Contains(t, w.Preview(replacing("etcd-1", "etcd-2")).Said(), "set vm.rebuild: auto")
		w.destroy()
	})
}
