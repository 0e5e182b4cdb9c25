package qemu

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
)

// moveRules says what the server asks of the move of one disk. A VM's own disks and Disks follow the same.
type moveRules struct {
	moveDisk
	// vm is the one that the move goes through.
	vm             *cluster.Guest
	source, target cluster.StorageType
	version9       bool
}

func newMoveRules(move moveDisk, vm *cluster.Guest, storages map[string]cluster.Storage, version9 bool) moveRules {
	return moveRules{moveDisk: move, vm: vm, source: storages[move.from].Traits(), target: storages[move.to].Traits(), version9: version9}
}

// sizeOfCopy is the size that the target rounds the disk up to. A qcow2 image keeps its size within its volume.
func (r moveRules) sizeOfCopy() input.Size {
	if !r.roundsUp() || cluster.IsFirmware(r.slot) {
		return r.size
	}
	return r.target.RoundUp(r.size)
}

func (r moveRules) roundsUp() bool {
	return r.target.Known && r.target.SizeStep >= input.MiB && cmp.Or(r.format, "raw") == "raw"
}

// checkDeclaredSize fails if the copy would be too large to count as the declared size, which is zero if there is none.
func (r moveRules) checkDeclaredSize(declared input.Size) error {
	if size := r.sizeOfCopy(); declared > 0 && declared < size && cluster.SameSize(declared, r.size) && !cluster.SameSize(declared, size) {
		return fmt.Errorf("is %s, but storage %s rounds the disk up to %s, and disks never shrink. Set it to %[3]s or more", declared, r.to, size)
	}
	return nil
}

// whyNotLive returns what keeps the move from being made while the VM runs, or "".
//
// A mirror needs a copy of just the size of its source. So a disk grows to that size first, if it can.
func (r moveRules) whyNotLive() string {
	aio := r.vm.Live.Options(r.slot)["aio"]
	usesIOUring := aio == "io_uring" || (aio == "" && !r.source.LacksIOUring && !r.usesBlockdev())
	switch {
	case r.slot == "tpmstate0":
		return "it is the state of a TPM"
	case r.slot == "efidisk0" && r.roundsUp() && !r.usesBlockdev():
		return "storage " + r.to + " rounds its size up"
	case r.oldFormat == "vmdk" && r.sizeOfCopy() > r.size:
		return "storage " + r.to + " rounds its size up, and a vmdk disk cannot grow to match"
	case usesIOUring && r.target.LacksIOUring && r.from != r.to:
		// This follows clone_disk_check_io_uring in QemuServer.pm.
		return "it uses io_uring, which storage " + r.to + " does not work with"
	}
	return ""
}

var machineVersion = regexp.MustCompile(`-(\d+)\.\d+`)

// usesBlockdev reports whether the VM runs as machine version 10 or later, whose mirror opens its target with options of its own.
// A pinned machine type, or a live migration from Proxmox VE 8, keeps a VM below that on 9.
func (r moveRules) usesBlockdev() bool {
	m := machineVersion.FindStringSubmatch(cmp.Or(r.vm.Machine, r.vm.Live["machine"]))
	if m == nil {
		return r.version9
	}
	major, _ := strconv.Atoi(m[1])
	return major >= 10
}
