package qemu

import (
	"context"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// checkStartsForBackup refuses to shut a VM down for a safety backup that would then fail: the backup of a stopped VM starts QEMU.
func (j *job) checkStartsForBackup(ctx context.Context, problems *input.Problems) error {
	vm, config := j.Guest, j.Guest.Effective()
	hasData := slices.ContainsFunc(config.Keys(config.IsDisk), func(slot string) bool { return guest.IsInBackups(config, slot) && vm.Owns(config.Volume(slot)) })
	if j.spec.SafetyBackup == "" || !vm.IsRunning() || !hasData {
		return nil
	}
	found, err := whyNotStartAgain(ctx, j.cluster, vm)
	for _, problem := range found {
		problems.Addf(guest.PathSafetyBackup, "Proxmox backs a stopped VM up only if it could start, and %s could not. %s: %s", vm, problem.Path, problem.Reason)
	}
	return err
}
