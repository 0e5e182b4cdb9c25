package kit

import (
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyPathsAreRenamedInAMessage(t *testing.T) {
	type disk struct {
		Size string `pulumi:"size"`
	}
	type inputs struct {
		Lifecycle[testPlatform]
		Clone *disk           `pulumi:"clone"`
		Node  string          `pulumi:"node"`
		Agent *bool           `pulumi:"agent"`
		Tags  []string        `pulumi:"tags"`
		Disks map[string]disk `pulumi:"disks"`
	}
	r := &Renamer{Inputs: reflect.TypeFor[inputs](), Path: func(path string) string { return "vm." + path }}
	for text, want := range map[string]string{
		"node: is down\ndisks.scsi0.size: is 1G": "vm.node: is down\nvm.disks.scsi0.size: is 1G",
		"tags[1]: is too long":                   "vm.tags[1]: is too long",
		"Allow it with restart: auto, or stop":   "Allow it with vm.restart: auto, or stop",
		"Set agent: true. Set node: pve1":        "Set vm.agent: true. Set vm.node: pve1",
		"add clone to the option. Drop node.":    "add vm.clone to the option. Drop vm.node.",
		"or raise waitTimeout. See `clone`":      "or raise vm.waitTimeout. See `vm.clone`",
	} {
		assert.Equal(t, want, r.Text(text))
		assert.Equal(t, want, r.Text(want), "a second pass changes nothing")
	}
	for _, text := range []string{
		"could not clone VM 9000 (clone.size): the node is down", "could not restart: got timeout", "restart, for: agent, tags",
		`there is no template "clone.size"`, "nas1:iso/clone.size is missing", "ask node.example.com", "set agent, tags", "set agent",
		"/etc/clone.size", "the guest agent: no answer", "use its waitFor output",
	} {
		assert.Equal(t, text, r.Text(text))
	}
}

type testPlatform struct{}

func (testPlatform) Module() string { return "test" }
