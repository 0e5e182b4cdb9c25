//go:build unix

package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// What every VM has. It is a full clone of the simulator's template.
const (
	firstVMID  = 100
	templateID = 9000
	node       = "pve1"
	cores      = 4
	memoryMiB  = 4096
	systemGiB  = 40
	dataGiB    = 8
	user       = "admin"
	gateway    = "10.0.0.1"
	sshKey     = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl bench"
)

// fleet is what a program declares: some VMs that are alike.
type fleet struct {
	size int
	// storage holds the system disk and the cloud-init drive.
	storage string
	// data is a second disk, if its storage is set.
	data dataDisk
	// dhcp leaves the addresses to the guests, so that a refresh has to ask their agents.
	dhcp bool
	// template is the VMID of one to clone in place of the simulator's. A change of it gives the VMs new system disks.
	template int
	// containers makes them containers, unpacked from the simulator's template archive.
	containers bool
}

func (f fleet) templateID() int { return cmp.Or(f.template, templateID) }

type dataDisk struct {
	storage, format string
	// trim is both discard and ssd, which a running VM cannot take.
	trim bool
}

func vmName(i int) string  { return fmt.Sprintf("vm-%d", i) }
func address(i int) string { return fmt.Sprintf("10.0.%d.%d/16", 1+i/200, 1+i%200) }

type verb string

const (
	up      verb = "up"
	refresh verb = "refresh"
	destroy verb = "destroy"
)

// command is one run of a contender.
type command struct {
	verb  verb
	fleet fleet
	// label names it in the report. A command without one only prepares the next.
	label string
	// limit is zero if the work has none.
	limit time.Duration
	// booted lets the guests finish booting first.
	booted bool
}

// row is a piece of work, which each contender does on a cluster of its own.
type row struct {
	name     string
	options  sim.Options
	commands []command
	// patience caps each command.
	patience time.Duration
	// idle rows spend their time waiting, and oursOnly rows are about this provider's own costs.
	idle, oursOnly bool
}

func (r row) String() string { return r.name }

func rows() []row {
	return slices.Concat(
		[]row{cloneRow(1), cloneRow(20), containerRow(20), moveRow(), imageRow()},
		reportRows(),
		[]row{scaleRow(50), scaleRow(500)},
	)
}

const usualPatience = 2 * time.Minute

const largeImageGiB = 32

func cloneRow(size int) row {
	f := fleet{size: size, storage: "cephpool"}
	return row{name: fmt.Sprintf("clone-%d", size), patience: usualPatience, commands: []command{
		{verb: up, fleet: f, label: "up", limit: createLimit(size)},
		{verb: destroy, fleet: f, label: "destroy", limit: destroyLimit(size), booted: true},
	}}
}

func withData(storage, format string, trim bool) fleet {
	return fleet{size: 1, storage: "cephpool", data: dataDisk{storage, format, trim}}
}

func moveRow() row {
	return row{name: "move", patience: usualPatience, commands: []command{
		{verb: up, fleet: withData("nas1", "raw", true)},
		{verb: up, fleet: withData("local", "raw", true), label: "move", limit: moveLimit(), booted: true},
		{verb: up, fleet: withData("nas1", "raw", false), label: "move and change options", booted: true},
	}}
}

// imageRow gives a running VM a small new image, and then a large one. This provider rebuilds the VM, and the peers replace it.
func imageRow() row {
	r := row{name: "new-image", patience: usualPatience, options: sim.Options{Spec: sim.DefaultSpec()}}
	stock := r.options.Spec.VMs[0]
	for i, gib := range []int{templateGiB, templateGiB, largeImageGiB} {
		template := sim.VMSpec{ID: templateID + 1 + i, Template: true, Config: maps.Clone(stock.Config)}
		template.Config["name"], template.Config["scsi0"] = fmt.Sprint("image-", i), fmt.Sprint("cephpool:", gib)
		r.options.Spec.VMs = append(r.options.Spec.VMs, template)

		c := command{verb: up, fleet: fleet{size: 1, storage: "cephpool", template: template.ID}}
		if i > 0 {
			c.label, c.booted = fmt.Sprintf("%dG image", gib), true
		}
		r.commands = append(r.commands, c)
	}
	return r
}

// reportRows has a row for each bug report that led to this provider, with its fault on the command that failed there.
func reportRows() []row {
	report := func(version, fault string, commands ...command) row {
		options := sim.Options{Version: version, Faults: []string{fault}}
		return row{name: fault, options: options, commands: commands, patience: usualPatience, idle: true}
	}
	local, three := fleet{size: 1, storage: "local-lvm"}, fleet{size: 3, storage: "cephpool"}
	upAndDestroy := []command{{verb: up, fleet: local}, {verb: destroy, fleet: local, label: "destroy", booted: true}}
	return []row{
		// The report is of 8.2, but Telmate reads an error's text from the reply's body, which that release leaves empty.
		report("8.4", sim.StalledDestroy, upAndDestroy...),
		report("", sim.SilentAgent, upAndDestroy...),
		report("", sim.FlakyFree,
			command{verb: up, fleet: three},
			command{verb: destroy, fleet: three, label: "destroy", booted: true},
			command{verb: up, fleet: three, label: "up again"}),
		report("", sim.SlowRestart,
			command{verb: up, fleet: withData("cephpool", "raw", true)},
			command{verb: up, fleet: withData("nas1", "qcow2", false), label: "move and change options", booted: true}),
	}
}

func scaleRow(size int) row {
	f := fleet{size: size, storage: "cephpool", dhcp: true}
	return row{name: fmt.Sprintf("scale-%d", size), patience: 30 * time.Minute, oursOnly: true, commands: []command{
		{verb: up, fleet: f, label: "up", limit: createLimit(size)},
		{verb: refresh, fleet: f, label: "refresh", booted: true},
	}}
}
