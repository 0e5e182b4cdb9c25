package proxmox

import (
	"context"
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// clearMark removes a mark whose work is done.
type clearMark struct{ kind string }

func (s clearMark) String() string { return "remove the mark of an " + s.kind }
func (clearMark) Routine() bool    { return true }

func (s clearMark) Apply(ctx context.Context, j *guestJob) error {
	return j.cluster.VMs.SetMark(ctx, j.vm, s.kind, "")
}

func halfDestroyed(vm *cluster.Guest, lost []string) string {
	return fmt.Sprintf("%s is half destroyed: a destroy that was cut short has deleted %s. "+
		"Finish that with `pulumi destroy --target-dependents --target URN`, and `pulumi up` then makes the VM anew", vm, strings.Join(lost, ", "))
}

// callOffDestroy takes the mark off a guest whose destroy was cut short before it had deleted anything.
type callOffDestroy struct{}

func (callOffDestroy) String() string { return "keep the VM, whose destroy was cut short" }

func (callOffDestroy) Apply(ctx context.Context, j *guestJob) error {
	wasRunning := strings.HasPrefix(j.vm.Marks[cluster.MarkDestroy], string(lifecycle.Running))
	if wasRunning && !j.vm.IsRunning() && !j.down {
		return j.oweStart(ctx)
	}
	return j.guests.SetMark(ctx, j.vm, cluster.MarkDestroy, "")
}
