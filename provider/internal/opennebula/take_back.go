package opennebula

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// startError is a start that the host has tried, and that has failed.
type startError struct{ error }

func (e startError) Unwrap() error { return e.error }

// fallbackMark is the value of markFallback for a VM that is about to be restarted.
func (f facts) fallbackMark() string {
	values := url.Values{}
	for address := range f.outstanding(addressCPU, addressVCPU, addressMemory) {
		values.Set(address, f.vm.value(address))
	}
	return values.Encode()
}

// undo returns the resize that leads back to the capacity in the VM's mark.
func (f facts) undo() changes {
	values, _ := url.ParseQuery(f.vm.mark(markFallback)) // What cannot be read is not taken back.
	back := changes{}
	for address, path := range map[string]string{addressCPU: "cpu", addressVCPU: "vcpu", addressMemory: "memory"} {
		former := Setting{Value: values.Get(address), Paths: []string{path}}
		if former.Value != "" && !f.vm.holds(address, former, nil) {
			back[address] = former
		}
	}
	return back
}

// planTakeBack gives the VM its former capacity, and finishes its restart.
func (f facts) planTakeBack() (p plan) {
	running := f.vm.state() == stateRunning
	if back := f.undo(); len(back) > 0 && !running {
		p.Add(resize{changes: back})
	}
	if !running {
		p.Add(start{again: true})
	}
	if f.record.Unready && f.spec.Policy.Waits() {
		p.Add(awaitReady())
	}
	if f.restarting() {
		p.Add(unmark{})
	}
	return p
}

// takeBackIfUnstartable follows the work of an update, which has ended with cause. If the VM
// has not started after a resize, it starts it with its former capacity. The update fails all the same.
func (o *operation) takeBackIfUnstartable(ctx context.Context, cause error) error {
	back := o.undo()
	if !errors.As(cause, new(startError)) || len(back) == 0 {
		return cause
	}
	// A dropped input that was reset has left the record, and the next update must reset it again.
	applied := maps.Clone(o.record.Applied)
	for address, s := range back {
		if _, declared := o.spec.Settings[address]; !declared && o.vm.holds(address, Setting{Value: o.defaultAt(address)}, nil) {
			applied[address] = s.Paths
		}
	}
	err := lifecycle.Converge(ctx, o, func(ctx context.Context) (plan, error) {
		v, err := o.cloud.vms.waitUntilIdle(ctx, o.id)
		if err != nil {
			return plan{}, err
		}
		o.vm = v
		return o.planTakeBack(), nil
	})
	o.record.Applied = applied
	o.takenBack = map[string]string{}
	for address := range back {
		o.takenBack[address] = o.vm.value(address)
	}
	if err != nil {
		return fmt.Errorf("%w. We tried to start it without our changes to %s: %w", cause, back, err)
	}
	return fmt.Errorf("%w. %s runs again without our changes to %s. Mend the program, and run `pulumi up` again", cause, o.vm, back)
}
