package opennebula

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// The modes of a template update.
const (
	replaceAll = 0
	merge      = 1
)

// write acts on the VM to make changes, and records them.
func (o *operation) write(ctx context.Context, c changes, method string, args ...any) error {
	after, err := o.cloud.vms.sendAndConfirm(ctx, o.vm, func(v vm) bool {
		for address, s := range c {
			// The server puts its own default in the place of some values that are removed.
			if s.Value != "" && !s.opaque(address) && !v.holds(address, s, nil) {
				return false
			}
		}
		return true
	}, method, args...)
	if err == nil {
		o.noteWritten(c, after)
		o.vm = after
	}
	return err
}

func (o *operation) noteWritten(c changes, v vm) {
	for address, s := range c {
		delete(o.record.Written, address)
		if _, declared := o.spec.Settings[address]; !declared {
			delete(o.record.Applied, address)
			continue
		}
		o.record.Applied[address] = s.Paths
		// A value that is stored as declared needs no hash, and may be a secret.
		if s.Salted || (s.opaque(address) && !v.holds(address, s, nil)) {
			o.record.Written[address] = lifecycle.Hash(v.value(address))
		}
	}
}

// warning is a step that a preview shows, and that is never applied.
func warning(text string) step {
	return lifecycle.Action[*operation]{
		What:     text,
		Disrupts: true,
		Do:       func(context.Context, *operation) error { return errors.New(text) },
	}
}

func rename(c changes) step {
	return lifecycle.Action[*operation]{
		What: fmt.Sprintf("rename the VM to %q", c[addressName].Value),
		Do: func(ctx context.Context, o *operation) error {
			return o.write(ctx, c, "vm.rename", c[addressName].Value)
		},
	}
}

func chown(c changes, user, group int) step {
	return lifecycle.Action[*operation]{
		What: "change " + c.String(),
		Do: func(ctx context.Context, o *operation) error {
			return o.write(ctx, c, "vm.chown", user, group)
		},
	}
}

func chmod(c changes) step {
	return lifecycle.Action[*operation]{
		What: "set permissions to " + c[addressPermissions].Value,
		Do: func(ctx context.Context, o *operation) error {
			mode, err := strconv.ParseUint(c[addressPermissions].Value, 8, len(permissionBits))
			if err != nil {
				return err
			}
			bits := make([]any, len(permissionBits))
			for i := range bits {
				bits[i] = int(mode >> (len(bits) - 1 - i) & 1)
			}
			return o.write(ctx, c, "vm.chmod", bits...)
		},
	}
}

func setAttributes(c changes) step {
	return lifecycle.Action[*operation]{
		What: "update " + c.String(),
		Do: func(ctx context.Context, o *operation) error {
			template, mode := editAttributes(o.vm.find(Attributes), c)
			return o.write(ctx, c, "vm.update", template, mode)
		},
	}
}

// editAttributes returns an update of free attributes. Only sending them all can remove one.
func editAttributes(current *element, c changes) (template *element, mode int) {
	template = document()
	mode = merge
	if c.removes() {
		template = document(current.clone().children()...)
		mode = replaceAll
	}
	for address, s := range c {
		template.set(strings.TrimPrefix(address, Attributes+"/"), storedText(s.Value))
	}
	return template, mode
}

type configure struct{ changes }

func (s configure) String() string { return "update " + s.changes.String() }

func (s configure) Apply(ctx context.Context, o *operation) error {
	before := o.vm
	write := func(template *element, mode int) error {
		for address, setting := range s.changes {
			template.set(address, storedText(setting.Value))
		}
		return o.write(ctx, s.changes, "vm.updateconf", template, mode)
	}
	var err error
	// A merge cannot remove, and before 6.2 there is none.
	if s.removes() || !o.catalog.session.atLeast(6, 2) {
		err = write(s.wholeConfiguration(before), replaceAll)
	} else {
		err = write(document(), merge)
		if messageContains(err, "restricted attribute") {
			// A section that lacks a restricted attribute of the VM's, such as CONTEXT/FILES, counts as changing it.
			err = write(s.wholeConfiguration(before), merge)
		}
	}
	if err != nil {
		return err
	}
	if o.vm.lastError() != before.lastError() {
		lifecycle.Warnf(ctx, "the new context is stored, but the guest gets it only at its next power-on: %s", o.vm.lastError())
	}
	return nil
}

// wholeConfiguration is what a replacing updateconf must be sent in order to change nothing.
func (s configure) wholeConfiguration(v vm) *element {
	template := document()
	for _, section := range coldSections {
		template.add(v.find("TEMPLATE/" + section).clone())
	}
	for address := range s.changes {
		if sectionOf(address) != Context {
			return template
		}
	}
	variables := newElement(Context)
	generates := strings.EqualFold(v.value(Context+"/NETWORK"), "YES")
	for _, variable := range v.find("TEMPLATE/" + Context).children() {
		// The server puts DISK_ID back. Without it the context always counts as changed,
		// which a mere removal does not, and so the guest's CD is swapped.
		if variable.tag != "DISK_ID" && (!generates || !generatedContext.MatchString(variable.tag)) {
			variables.add(variable.clone())
		}
	}
	return template.add(variables)
}

type resize struct {
	changes
	live liveness
}

func (s resize) Disruptive() bool { return s.live == liveOrRestart }

func (s resize) String() string {
	var parts []string
	for _, address := range input.SortedKeys(s.changes) {
		value := s.changes[address].Value
		if size, err := input.ParseSize(value + "M"); address == addressMemory && err == nil {
			value = size.String()
		}
		parts = append(parts, strings.ToLower(address)+" to "+value)
	}
	return "change " + strings.Join(parts, ", ") + s.live.note()
}

func (s resize) Apply(ctx context.Context, o *operation) error {
	template := document()
	for address, setting := range s.changes {
		template.set(address, setting.Value)
	}
	err := o.write(ctx, s.changes, "vm.resize", template, true)
	if o.vm.state() != stateRunning || (!errors.Is(err, errNoEffect) && !messageContains(err, "not supported", "pinned")) {
		return err
	}
	lifecycle.Infof(ctx, "%s cannot change live: %v", s.changes, err)
	for address := range s.changes {
		o.notLive[address] = true
	}
	return nil
}

// migrate moves the VM to another host or another datastore.
type migrate struct {
	lifecycle.Loss
	host, datastore *element
	mayRestart      bool
}

func planHostMigration(host *element) migrate {
	what := fmt.Sprintf("migrate the VM to host %s (live, if it runs)", host.text("NAME"))
	return migrate{Loss: lifecycle.Loss{What: what, AskedBy: "host", Superseded: true}, host: host}
}

func planDatastoreMigration(datastore *element, live liveness) migrate {
	what := fmt.Sprintf("move the VM's disks to datastore %s%s", datastore.text("NAME"), live.note())
	loss := lifecycle.Loss{What: what, AskedBy: "systemDatastore", Superseded: true}
	return migrate{Loss: loss, datastore: datastore, mayRestart: live == liveOrRestart}
}

func (s migrate) Disruptive() bool { return s.mayRestart }

func (s migrate) Apply(ctx context.Context, o *operation) error {
	host := o.vm.history().number("HID")
	live := o.vm.state() == stateRunning
	if s.host != nil {
		host = s.host.id()
	}
	err := o.cloud.gate(ctx, s.Loss, wholeVM{o.vm}, "vm.migrate", o.id, host, live, true, s.datastore.id())
	if live && s.datastore != nil && messageContains(err, "Live system datastore migration", "performed live") {
		lifecycle.Infof(ctx, "the disks cannot move live: %v", err)
		o.notLive[addressDatastore] = true
		return nil
	}
	if err != nil {
		return err
	}
	// The history names the new place at once, and closes its record of the old one when the move is over.
	moved := false
	after, err := o.cloud.vms.waitUntil(ctx, o.id, "finish migrating", func(v vm) bool {
		stays := v.histories()
		moved = moved || v.state().transient() || (len(stays) > 1 && stays[len(stays)-2].number("ETIME") > 0)
		return moved && !v.state().transient()
	})
	if now := after.history(); err == nil && (now.number("HID") != host || (s.datastore != nil && now.number("DS_ID") != s.datastore.id())) {
		return fmt.Errorf("%w: %s", errNoEffect, after.complaintSince(o.vm))
	}
	return err
}
