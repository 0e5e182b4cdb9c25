package object

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

var widget = &Kind{Noun: "widget", Path: "/widgets", NameKey: "id", TextKey: "comment"}

const testMarker = "0123456789abcdef-0"

func colour(value string) []cluster.Setting {
	return []cluster.Setting{{Path: "colour", Location: cluster.Location{Key: "col"}, Value: value, Default: "grey", Same: strings.EqualFold}}
}

func labelled(label cluster.LabelRecord) Record {
	return Record{TextRecord: TextRecord{LabelRecord: label}}
}

// requestOf returns the text and the parameters of a plan's only step. Both are empty if it has none.
func requestOf(t *testing.T, p Plan) (string, api.Params) {
	if len(p.Steps) == 0 {
		return "", nil
	}
	require.Len(t, p.Steps, 1)
	return p.Steps[0].String(), p.Steps[0].(interface{ params() api.Params }).params()
}

func TestPlanApply(t *testing.T) {
	ours := cluster.Label{Text: new("ours")}
	wroteText := labelled(cluster.LabelRecord{TextApplied: true})
	wroteColour := Record{Applied: map[string]string{"colour": "col"}}
	red := &Object{Config: cluster.Config{"col": "red"}}
	for name, c := range map[string]struct {
		spec   Spec
		record Record
		found  *Object
		step   string
		params api.Params
	}{
		"a new object has the marker for its text": {
			spec: Spec{Label: ours, Settings: colour("red")}, record: labelled(cluster.LabelRecord{Marker: testMarker}),
			step: "create widget w", params: api.Params{"id": "w", "col": "red", "comment": "pulumi-virt: unfinished create " + testMarker},
		},
		"the text takes the marker's place": {
			spec: Spec{Label: ours}, found: &Object{Marker: testMarker},
			step: "set the comment of widget w", params: api.Params{"id": "w", "comment": "ours"},
		},
		"the marker goes even with no text": {
			found: &Object{Marker: testMarker},
			step:  "set the comment of widget w", params: api.Params{"id": "w", "comment": ""},
		},
		"a text that we wrote is cleared when dropped": {
			record: wroteText, found: &Object{Text: "ours"},
			step: "set the comment of widget w", params: api.Params{"id": "w", "comment": ""},
		},
		"only what differs is written": {
			spec: Spec{Label: ours, Settings: colour("blue")}, found: &Object{Text: "ours", Config: red.Config},
			step: "set the col of widget w", params: api.Params{"id": "w", "col": "blue"},
		},
		"all that differs is one request": {
			spec: Spec{Label: ours}, record: wroteColour, found: red,
			step: "set the comment, col of widget w", params: api.Params{"id": "w", "comment": "ours", "delete": "col"},
		},
		"a setting that we wrote is reset when dropped": {
			record: wroteColour, found: red,
			step: "set the col of widget w", params: api.Params{"id": "w", "delete": "col"},
		},
		"a reset happens once":                 {record: wroteColour, found: &Object{}},
		"what we never wrote stays":            {found: &Object{Text: "theirs", Config: red.Config}},
		"an unmanaged text stays":              {spec: Spec{Label: cluster.Label{Unmanaged: true}}, record: wroteText, found: &Object{Text: "theirs"}},
		"an unmanaged setting stays":           {spec: Spec{UnmanagedPaths: input.Paths{"colour"}}, record: wroteColour, found: red},
		"another spelling is no difference":    {spec: Spec{Settings: colour("RED")}, record: wroteColour, found: red},
		"an unset key means its default value": {spec: Spec{Settings: colour("grey")}, found: &Object{}},
	} {
		t.Run(name, func(t *testing.T) {
			c.spec.Name = "w"
			p, err := planApply(widget, c.spec, c.record, c.found)
			require.NoError(t, err)
			step, params := requestOf(t, p)
			assert.Equal(t, c.step, step)
			assert.Equal(t, c.params, params)
		})
	}
}

func TestAnUpdateNeverMakesAnObjectAnew(t *testing.T) {
	_, err := planApply(widget, Spec{Label: cluster.Label{Name: "w"}}, Record{}, nil)
	assert.ErrorContains(t, err, "widget w no longer exists")
}

func TestPlanDelete(t *testing.T) {
	p, err := planDelete(widget, "w", &Object{})
	require.NoError(t, err)
	step, params := requestOf(t, p)
	assert.Equal(t, "delete widget w", step)
	assert.Equal(t, api.Params{"id": "w"}, params)

	p, err = planDelete(widget, "w", nil)
	require.NoError(t, err)
	assert.Empty(t, p.Steps)

	p, err = planDelete(widget, "w", &Object{Members: []string{"VM 100", "storage nas1"}})
	assert.ErrorContains(t, err, "widget w still has VM 100, storage nas1")
	assert.Empty(t, p.Steps)
}

func TestADroppedSettingIsForgottenOnlyOnceItIsReset(t *testing.T) {
	var record Record
	record.noteApplied(colour("red"))
	record.noteEnd(Spec{Settings: colour("red")}, nil)
	record.noteEnd(Spec{UnmanagedPaths: input.Paths{"colour"}}, nil)
	record.noteEnd(Spec{}, errors.New("no reply"))
	assert.Equal(t, map[string]string{"colour": "col"}, record.Applied)
	assert.True(t, record.Unfinished)

	record.noteEnd(Spec{}, nil)
	assert.Empty(t, record.Applied)
	assert.False(t, record.Unfinished)
}

func TestAnObjectWithNoSettingsStoresOnlyATextRecord(t *testing.T) {
	record := labelled(cluster.LabelRecord{Marker: "m", Unfinished: true, TextApplied: true})
	record.Cluster = "c"
	record.noteApplied(nil)
	text, err := json.Marshal(record)
	require.NoError(t, err)
	assert.Equal(t, `{"cluster":"c","marker":"m","unfinished":true,"textApplied":true}`, string(text))
}
