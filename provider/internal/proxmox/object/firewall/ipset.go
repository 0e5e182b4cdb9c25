package firewall

import (
	"context"
	"maps"
	"net/http"
	"net/netip"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
)

const (
	// KeyEntries holds a map of [Entry] by [NormalAddress].
	KeyEntries = "entries"

	setsPath = clusterPath + "/ipset"
	setToken = "virt:proxmox:IpSet"
)

// Set is the kind of an IP set.
var Set = &object.Kind{
	Noun: setNoun, Token: setToken, Path: setsPath, NameInPath: true, NameKey: "name", TextKey: "comment", File: file,
	Parts:       []string{KeyEntries},
	Read:        readSet,
	Users:       usersOf(setNoun),
	Check:       object.CheckWith(checkEntries),
	Plan:        planEntries,
	CheckDelete: checkManagementStays,
	Send: func(ctx context.Context, j *object.Job, r object.Request) error {
		if r.Method == http.MethodDelete {
			r.Params["force"] = 1 // With its entries.
		}
		return sendAsRename(ctx, j, r)
	},
	Verify: verifyAccess,
}

// An Entry is an address, a network or an alias in a set.
type Entry struct {
	// Address is spelled as the server has it, or is to have it.
	Address  string `json:"address"`
	Comment  string `json:"comment,omitempty"`
	Excluded bool   `json:"excluded,omitempty"`
}

// NormalAddress returns one spelling for each address, network and alias.
func NormalAddress(text string) string {
	if network, err := netip.ParsePrefix(text); err == nil && network.IsSingleIP() {
		return network.Addr().String()
	} else if err == nil {
		return network.String()
	}
	if address, err := netip.ParseAddr(text); err == nil {
		return address.String()
	}
	return strings.TrimPrefix(strings.ToLower(text), "dc/")
}

func (e Entry) isLike(other Entry) bool {
	return e.Comment == other.Comment && e.Excluded == other.Excluded
}

// SameEntries compares two values of [KeyEntries] by meaning.
func SameEntries(a, b string) bool {
	return maps.EqualFunc(object.Decode[map[string]Entry](a), object.Decode[map[string]Entry](b), Entry.isLike)
}

func entriesIn(config cluster.Config) map[string]Entry {
	return object.Decode[map[string]Entry](config[KeyEntries])
}

func setPath(name string) string { return setsPath + api.Pathf("/%s", name) }

func findSet(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	row, err := object.FindRow(ctx, c, setsPath, "name", name)
	return row.Object("comment"), err
}

func readSet(ctx context.Context, c *cluster.Cluster, name string) (*object.Object, error) {
	found, err := findSet(ctx, c, name)
	if found == nil {
		return nil, err
	}
	var rows []object.Row
	err = c.API.Get(ctx, setPath(name), nil, &rows)
	if api.Is(err, api.ObjectMissing) {
		return nil, nil // It has just been deleted.
	}
	if err != nil {
		return nil, err
	}
	entries := map[string]Entry{}
	for _, row := range rows {
		address := string(row["cidr"])
		entries[NormalAddress(address)] = Entry{Address: address, Comment: string(row["comment"]), Excluded: row["nomatch"] == "1"}
	}
	found.Config.Set(cluster.Location{Key: KeyEntries}, object.Encode(entries))
	return found, nil
}

func checkEntries(ctx context.Context, c *object.Checker) {
	before, after := entriesIn(c.Before), entriesIn(c.After)
	for _, key := range input.SortedKeys(after) {
		if named, isAlias := addressReference(after[key].Address); isAlias && before[key].Address == "" {
			c.Needs(ctx, KeyEntries, named.kind(), named.name)
		}
	}
}

// planEntries adds before it removes, so that an address which moves from one entry to another is never out of the set.
func planEntries(plan *object.Plan, change object.Change) {
	if change.Deleting {
		return
	}
	before, after := entriesIn(change.Before), entriesIn(change.After)
	var steps []lifecycle.Step[*object.Job]
	for _, key := range input.SortedKeys(after) {
		entry := after[key]
		p := api.Params{"comment": entry.Comment, "nomatch": api.Flag(entry.Excluded)}
		if old, exists := before[key]; !exists {
			p["cidr"] = entry.Address
			steps = append(steps, entryStep("add "+key, http.MethodPost, setPath(change.Name), p))
		} else if !old.isLike(entry) {
			steps = append(steps, entryStep("change "+key, http.MethodPut, setPath(change.Name)+api.Pathf("/%s", old.Address), p))
		}
	}
	for _, key := range input.SortedKeys(before) {
		if _, stays := after[key]; !stays {
			steps = append(steps, entryStep("remove "+key, http.MethodDelete, setPath(change.Name)+api.Pathf("/%s", before[key].Address), nil))
		}
	}
	plan.Steps = append(steps, plan.Steps...)
}

func entryStep(what, method, path string, p api.Params) lifecycle.Step[*object.Job] {
	return lifecycle.Action[*object.Job]{What: what, Do: func(ctx context.Context, j *object.Job) error {
		err := j.Cluster.API.Send(ctx, method, path, p, nil)
		if api.Is(err, api.ObjectExists) {
			return nil // An earlier attempt of ours arrived late.
		}
		return err
	}}
}
