package qemu

import (
	"testing"

	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

func TestPlansForAMoveToLVM(t *testing.T) {
	sets := func(option, value string) func(*planInput) {
		return func(in *planInput) {
			in.spec.Settings = append(in.spec.Settings, cluster.Setting{Path: "disks.scsi1", Location: cluster.Location{Key: "scsi1", Option: option}, Value: value})
		}
	}
	moves := func(drive, machine string) func(*planInput) {
		return all(sets(cluster.OptionStorage, "thick"), func(in *planInput) {
			in.Version9, in.Guest.Machine, in.Guest.Live["scsi1"] = true, machine, drive
		})
	}
	const raw, recent, old = "nas:100/vm-100-disk-1.raw,size=", "pc-i440fx-10.0+pve0", "pc-q35-9.2+pve1"
	offline := func(size string) []string {
		return []string{"restart, for: scsi1", "move scsi1 from nas to thick (offline, " + size + ")", "start"}
	}
	checkVMPlans(t, []planCase[*planInput]{
		{name: "whole extents", given: moves(raw+"8M", recent), steps: []string{"move scsi1 from nas to thick (live, 8M)"}},
		{name: "part of an extent", given: moves(raw+"9M", recent), steps: []string{"grow scsi1 from 9M to 12M", "move scsi1 from nas to thick (live, 12M)"}},
		{
			name: "and grown within it", given: all(moves(raw+"9M", recent), sets(cluster.OptionSize, "10M")),
			steps: []string{"grow scsi1 from 9M to 12M", "move scsi1 from nas to thick (live, 12M)"},
		},
		{name: "a vmdk cannot grow", given: moves("nas:100/vm-100-disk-1.vmdk,size=9M", recent), steps: offline("9M")},
		{name: "an old machine", given: moves(raw+"8M", old), steps: offline("8M")},
		{name: "an old machine without io_uring", given: moves(raw+"8M,aio=threads", old), steps: []string{"move scsi1 from nas to thick (live, 8M)"}},
		{name: "rounded past the declared size", given: all(moves(raw+"8704K", recent), sets(cluster.OptionSize, "8M")), refused: "Set it to 12M or more"},
	})
}
