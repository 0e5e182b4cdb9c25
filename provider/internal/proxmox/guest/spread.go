package guest

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// Member is a guest of a group that is dealt out over some nodes, and needs one: it is new, or its node was dropped.
type Member struct {
	// Group tells its group from the others of the run.
	Group string
	// Number counts from 1, and is part of Name.
	Number int
	Name   string
	// VMID is 0 for a new member.
	VMID  int
	Nodes []string
}

// NodeFor chooses a member's node, so that the group stays evenly spread.
//
// Pulumi shows a provider one member at a time, so the others are found by their names. A name is no identity,
// and it need not be one here: the worst that a namesake does is an uneven spread.
func (m *Manager) NodeFor(ctx context.Context, member Member) (string, error) {
	inv, err := m.cluster.Inventory(ctx)
	if err != nil {
		return "", err
	}
	// All choices of a run start from one listing, in which no member is half way to its node.
	places := m.cluster.Program.MemberNodes.SetIfNew(member.Group, member.findOthers(inv))
	if _, hasNamesake := places[member.Number]; hasNamesake && member.VMID == 0 {
		places = nil // Those may all be another stack's.
	}
	return spread(member.Nodes, places, member.Number), nil
}

// findOthers returns, by number, the nodes of the guests whose names differ from the member's only in that number.
func (m Member) findOthers(inv *cluster.Inventory) map[int]string {
	places := map[int]string{}
	parts := regexp.MustCompile(`^(.*\D|)0*` + strconv.Itoa(m.Number) + `(\D.*|)$`).FindStringSubmatch(m.Name)
	if parts == nil {
		return places
	}
	named := regexp.MustCompile(`^` + regexp.QuoteMeta(parts[1]) + `0*([1-9]\d{0,3})` + regexp.QuoteMeta(parts[2]) + `$`)
	// Of several with one name, the one with the nearest VMID was most likely made with the member, and comes last.
	distance := func(g cluster.ListedGuest) int { return max(g.VMID-m.VMID, m.VMID-g.VMID) }
	farthestFirst := func(a, b cluster.ListedGuest) int { return cmp.Or(distance(b)-distance(a), b.VMID-a.VMID) }
	for _, g := range slices.SortedFunc(maps.Values(inv.Guests), farthestFirst) {
		if match := named.FindStringSubmatch(g.Name); match != nil {
			number, _ := strconv.Atoi(match[1])
			places[number] = g.Node
		}
	}
	return places
}

// spread returns the node for one member, given where the members are. Those that are on none of the nodes are placed
// in the order of their numbers: each on the node whose turn it is, or if that has its share, on the one furthest below its own.
func spread(nodes []string, places map[int]string, number int) (node string) {
	turnOf := func(n int) string { return nodes[(n-1)%len(nodes)] }
	has, share := map[string]int{}, map[string]int{}
	last := 0
	for n, at := range places {
		last = max(last, n)
		if n != number {
			has[at]++
		}
	}
	for n := 1; n <= last; n++ {
		share[turnOf(n)]++
	}
	for n := 1; n <= number; n++ {
		if n > last {
			share[turnOf(n)]++
		}
		if n != number && slices.Contains(nodes, places[n]) {
			continue
		}
		node = turnOf(n)
		if has[node] >= share[node] {
			node = slices.MinFunc(nodes, func(a, b string) int { return cmp.Or((has[a]-share[a])-(has[b]-share[b]), has[a]-has[b]) })
		}
		has[node]++
	}
	return node
}
