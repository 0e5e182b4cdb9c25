package guest

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

func TestMembersWithoutANodeFillTheGaps(t *testing.T) {
	// Each letter is a node, or a member's node. A dash is a new member.
	for name, c := range map[string]struct{ nodes, before, after string }{
		"a new group takes turns":          {"abc", "-----", "abcab"},
		"a node listed twice has two":      {"aab", "------", "aabaab"},
		"the first node is dropped":        {"bc", "abcab", "bbccb"},
		"the second is":                    {"ac", "abcab", "accaa"},
		"the last is":                      {"ab", "abcab", "abaab"},
		"a spare node is used":             {"acd", "abc", "adc"},
		"two nodes go":                     {"cd", "abcdab", "cdcdcd"},
		"a new member takes the new node":  {"dabc", "abc-", "abcd"},
		"new members even out a past drop": {"ac", "accaa---", "accaacac"},
	} {
		nodes, places := strings.Split(c.nodes, ""), map[int]string{}
		for i, node := range strings.Split(c.before, "") {
			if node != "-" {
				places[i+1] = node
			}
		}
		after := ""
		for n := 1; n <= len(c.before); n++ {
			if slices.Contains(nodes, places[n]) {
				after += places[n]
			} else {
				after += spread(nodes, places, n)
			}
		}
		assert.Equal(t, c.after, after, name)
	}
}

func TestTheOtherMembersAreFoundByTheirNames(t *testing.T) {
	inv := &cluster.Inventory{Guests: map[int]cluster.ListedGuest{}}
	for _, g := range []cluster.ListedGuest{
		{VMID: 100, Name: "k8s-01.lan", Node: "another stack's"}, {VMID: 200, Name: "k8s-01.lan", Node: "a"},
		{VMID: 201, Name: "k8s-08.lan", Node: "b"}, {VMID: 202, Name: "k8s-10.lan", Node: "c"},
		{VMID: 203, Name: "k8s-02xlan", Node: "d"}, {VMID: 204, Name: "disk-k8s-03.lan", Node: "d"},
	} {
		inv.Guests[g.VMID] = g
	}
	assert.Equal(t, map[int]string{1: "a", 8: "b", 10: "c"}, Member{Number: 8, Name: "k8s-08.lan", VMID: 201}.findOthers(inv))
	assert.Empty(t, Member{Number: 8, Name: "renamed"}.findOthers(inv))
}
