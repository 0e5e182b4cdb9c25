package plain

import (
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

type widgetArgs struct {
	Name  *string `pulumi:"name,optional" inId:"true"`
	Notes *string `pulumi:"notes,optional" pve:"comment" codec:"text"`
	Quota *string `pulumi:"quota,optional" pve:"max" codec:"mib" default:"512"`
	MAC   *string `pulumi:"mac,optional" pve:"hwaddr" codec:"mac"`
}

type widgetState struct {
	Name  string  `pulumi:"name"`
	Notes *string `pulumi:"notes,optional"`
	Quota *string `pulumi:"quota,optional"`
	MAC   *string `pulumi:"mac,optional"`
	kit.Private
}

var widgets = Resource[widgetArgs, widgetState]{Kind: &object.Kind{Noun: "widget", TextKey: "comment"}}

func TestTheSpecHasTheTextApartAndOnlyManagedSettings(t *testing.T) {
	args := widgetArgs{Notes: new("ours\r\n"), Quota: new("1G"), MAC: new("02:00:00:00:00:01")}
	spec := widgets.spec(&kit.Call{Ignored: input.Paths{"notes", "mac"}}, "w", args)
	assert.Equal(t, cluster.Label{Name: "w", Text: new("ours"), Unmanaged: true}, spec.Label)
	require.Len(t, spec.Settings, 1)
	assert.Equal(t, "max", spec.Settings[0].Key)
	assert.Equal(t, "1024", spec.Settings[0].Value)
}

func TestStateKeepsTheProgramsSpellingOfWhatMeansTheSame(t *testing.T) {
	seen := &object.Object{Text: "theirs", Config: cluster.Config{"max": "1024"}}
	given := widgetArgs{Notes: new("ours"), Quota: new("1024 MiB")}
	state := widgets.after(widgetState{Name: "w", MAC: new("gone")}, seen, given, object.Record{})
	assert.Equal(t, widgetState{Name: "w", Notes: new("theirs"), Quota: given.Quota, Private: kit.Remember(object.Record{})}, state)
}

func TestAValueThatDoesNotEncodeIsAProblem(t *testing.T) {
	var problems input.Problems
	widgets.Validate(t.Context(), widgetArgs{MAC: new("none")}, &problems)
	assert.ErrorContains(t, problems.Err(), "is not a MAC address")
}

func TestDiff(t *testing.T) {
	state := widgetState{Name: "w", Notes: new("ours"), Quota: new("1G")}
	wroteBoth := object.Record{Applied: map[string]string{"quota": "max"}}
	wroteBoth.TextApplied = true
	for name, c := range map[string]struct {
		args   widgetArgs
		record object.Record
		want   kit.Changes
	}{
		"another spelling":           {args: widgetArgs{Notes: new("ours\n"), Quota: new("1024M")}, record: wroteBoth, want: kit.Changes{}},
		"another value":              {args: widgetArgs{Quota: new("2G")}, want: kit.Changes{"quota": p.Update}},
		"another name":               {args: widgetArgs{Name: new("v")}, want: kit.Changes{"name": p.UpdateReplace}},
		"dropped after we wrote it":  {record: wroteBoth, want: kit.Changes{"notes": p.Delete, "quota": p.Delete}},
		"dropped, and never written": {want: kit.Changes{}},
	} {
		diff := widgets.Diff(t.Context(), c.args, kit.Stored[widgetState, object.Record]{State: state, Record: c.record})
		assert.Equal(t, c.want, diff.Changes, name)
	}
}
