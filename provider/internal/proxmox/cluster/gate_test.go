package cluster

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

func TestTheGateNeedsAnInputAndAnOwner(t *testing.T) {
	asked, guest := lifecycle.Loss{What: "free it", AskedBy: "removedDisks"}, &Guest{Kind: QEMU, VMID: 100}
	for want, d := range map[string]Destruction{
		"no input asks for that":        {Loss: lifecycle.Loss{What: "free it"}, Guest: guest},
		"nothing shows that it is ours": {Loss: asked},
		"does not belong to VM 100":     {Loss: asked, Guest: guest, Volumes: []string{"nas1:101/vm-101-disk-0.raw"}, JustMade: true},
	} {
		err := new(Gate).Send(t.Context(), d, func(context.Context) error {
			t.Errorf("the request was sent, though %s", want)
			return nil
		})
		assert.ErrorContains(t, err, want)
	}
}
