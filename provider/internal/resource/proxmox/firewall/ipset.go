package firewall

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"

	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	kinds "github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object/firewall"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/plain"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Set is the virt:proxmox:IpSet resource.
type Set struct {
	plain.Resource[SetArgs, SetState]
}

// NewSet returns the resource.
func NewSet() Set {
	return Set{plain.Resource[SetArgs, SetState]{Kind: kinds.Set, Naming: plain.Naming{LowerCase: true}}}
}

// About names and documents the resource.
func (Set) About() kit.About {
	return kit.About{Module: platform.Module, Name: "IpSet", Doc: "A set of addresses, which a rule takes as `+name`. The one named `management` may reach the nodes' API and SSH. It is not deleted while a rule names it.\n\n" +
		"One that already exists is never adopted. Import it by its name."}
}

// SetArgs is an IpSet's inputs.
type SetArgs struct {
	Name *string `pulumi:"name,optional" inId:"true" match:"[a-z][a-z0-9_-]{1,63}" hint:"A set's name has 2 to 64 letters, digits and _-, starts with a letter, and is in lower case, since Proxmox stores it so" doc:"The set's name. A change replaces it. Default, at creation only: the resource's name, made safe."`
	SetSettings
}

// Annotate documents the inputs.
func (a *SetArgs) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// SetState is an IpSet's outputs.
type SetState struct {
	Name string `pulumi:"name" doc:"The set's name. A rule takes it after a +."`
	SetSettings
	kit.Private
}

// Annotate documents the outputs.
func (s *SetState) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// SetSettings are the inputs that are outputs too.
type SetSettings struct {
	Entries Entries `pulumi:"entries,optional" doc:"All of its entries, in any order. Default: none."`
	Comment *string `pulumi:"comment,optional" pve:"comment" codec:"line" max:"1024" doc:"A line of text. Default: none."`
}

// Entry is an entry of an IP set.
type Entry struct {
	Address  string  `pulumi:"address" doc:"An address, a network such as 10.0.0.0/24, or the name of a FirewallAlias."`
	Excluded *bool   `pulumi:"excluded,optional" doc:"Take it out of a wider entry. Default: false."`
	Comment  *string `pulumi:"comment,optional" match:"[^\\r\\n]*" hint:"A comment is a single line" doc:"A line of text. Default: none."`
}

// Annotate names the type.
func (b *Entry) Annotate(a infer.Annotator) {
	kit.Name(a, b, platform.Module, "IpSetEntry", "An entry of an IP set.")
}

// Entries is a [plain.Whole].
type Entries []Entry

// Encode returns the entries for the driver.
func (list Entries) Encode() string {
	entries := map[string]kinds.Entry{}
	for _, e := range list {
		entries[kinds.NormalAddress(e.Address)] = kinds.Entry{Address: e.Address, Comment: attribute.StoredText(kit.Value(e.Comment)), Excluded: kit.Value(e.Excluded)}
	}
	return object.Encode(entries)
}

// Decode is the reverse of Encode.
func (Entries) Decode(text string) plain.Whole {
	var list Entries
	entries := object.Decode[map[string]kinds.Entry](text)
	for _, key := range input.SortedKeys(entries) {
		list = append(list, Entry{Address: entries[key].Address, Excluded: kit.Optional(entries[key].Excluded), Comment: kit.Optional(entries[key].Comment)})
	}
	return list
}

// Same compares two encoded lists.
func (Entries) Same(declared, observed string) bool { return kinds.SameEntries(declared, observed) }

var aliasName = regexp.MustCompile(`^[a-z][a-z0-9_-]+$`)

// Validate finds what the server would refuse, or drop without a word, in the middle of an update.
func (r Set) Validate(ctx context.Context, args SetArgs, problems *input.Problems) {
	r.Resource.Validate(ctx, args, problems)
	var seen []string
	for i, entry := range args.Entries {
		path, address := fmt.Sprintf("entries[%d].address", i), kinds.NormalAddress(entry.Address)
		network, notNetwork := netip.ParsePrefix(address)
		_, notAddress := netip.ParseAddr(address)
		switch {
		case notNetwork != nil && notAddress != nil && !aliasName.MatchString(address):
			problems.Addf(path, "%q is not an address, a network or an alias. Write it like 10.0.0.0/24", entry.Address)
		case network.Bits() == 0:
			problems.Addf(path, "a set cannot hold all addresses. Leave the set out of the rule, or list the two halves, such as 0.0.0.0/1 and 128.0.0.0/1")
		case slices.Contains(seen, address):
			problems.Addf(path, "%s is listed twice. Keep one", address)
		}
		seen = append(seen, address)
	}
}
