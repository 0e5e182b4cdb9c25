package proxmox

import "context"

// clearMark removes a mark whose work is done.
type clearMark struct{ kind string }

func (s clearMark) String() string { return "remove the mark of an " + s.kind }
func (clearMark) Routine() bool    { return true }

func (s clearMark) Apply(ctx context.Context, j *job) error {
	return j.cluster.VMs.SetMark(ctx, j.vm, s.kind, "")
}
