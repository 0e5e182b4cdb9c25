package opennebula

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// changes is settings to write, by address. An empty value removes the attribute.
type changes map[string]Setting

func (c changes) paths() (paths []string) {
	for _, s := range c {
		paths = append(paths, s.Paths...)
	}
	return slices.Compact(input.SortSlots(paths))
}

func (c changes) String() string { return strings.Join(c.paths(), ", ") }

func (c changes) removes() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c)), func(s Setting) bool { return s.Value == "" })
}

// coldSections are read when the VM starts. updateconf erases each one that it is not sent.
var coldSections = []string{"OS", "FEATURES", "INPUT", "GRAPHICS", "VIDEO", "RAW", "CPU_MODEL"}

// defaultAt is the value that a new VM has at an address that the program leaves out.
func (f facts) defaultAt(address string) string {
	defaults := map[string]string{
		addressCPU: "1", addressVCPU: "1", addressMemory: "1024",
		addressOwner: strconv.Itoa(f.catalog.session.user), addressGroup: strconv.Itoa(f.catalog.session.group), addressPermissions: "600",
	}
	if f.template.find(Context) == nil {
		defaults[Context+"/NETWORK"] = "YES"
	}
	if f.spec.CloudInit {
		defaults[Context+"/SET_HOSTNAME"] = hostName(f.spec.name())
	}
	return cmp.Or(f.template.text(strings.TrimPrefix(address, Attributes+"/")), defaults[address])
}

// outstanding returns what the VM lacks in the given sections: declared settings, and resets of dropped ones.
func (f facts) outstanding(sections ...string) changes {
	wanted := changes{}
	for address, paths := range f.record.Applied {
		// Dropping the name, the host or the datastore changes nothing.
		if address != addressName && address != addressHost && address != addressDatastore &&
			!slices.ContainsFunc(paths, f.spec.Unmanaged.Covers) {
			wanted[address] = Setting{Value: f.defaultAt(address), Paths: paths}
		}
	}
	maps.Copy(wanted, f.spec.Settings)
	maps.DeleteFunc(wanted, func(address string, s Setting) bool {
		written := f.record.Written
		if _, declared := f.spec.Settings[address]; !declared {
			written = nil // Its hash is of the dropped value, so a match would hide that a reset is due.
		}
		return !slices.Contains(sections, sectionOf(address)) || s.AtCreation || f.spec.leavesAlone(s.Paths...) || f.vm.holds(address, s, written)
	})
	return wanted
}

// A settingsPlanner plans all of a VM but its disks and NICs: attributes, context, capacity and placement.
type settingsPlanner struct {
	facts
	draft *draft
}

func (p settingsPlanner) planSettings() {
	if c := p.outstanding(addressName); len(c) > 0 {
		p.draft.anytime = append(p.draft.anytime, rename(c))
	}
	if c := p.outstanding(Attributes); len(c) > 0 {
		p.draft.anytime = append(p.draft.anytime, setAttributes(c))
	}
	if c := p.outstanding(addressPermissions); len(c) > 0 {
		p.draft.anytime = append(p.draft.anytime, chmod(c))
	}
	if c := p.outstanding(addressOwner, addressGroup); len(c) > 0 {
		p.draft.anytime = append(p.draft.anytime, chown(c, p.account(c, addressOwner, users), p.account(c, addressGroup, groups)))
	}
	if c := p.outstanding(Context); len(c) > 0 {
		if p.vm.find("TEMPLATE/"+Context) == nil {
			p.draft.Problems.Addf(c.paths()[0], "%s was created without a context, and OpenNebula cannot add one. "+
				"Drop the input, or rebuild the VM with `pulumi up --replace`", p.vm)
		}
		if slices.ContainsFunc(c.paths(), input.Paths{"cloudInit"}.Covers) && p.vm.histories() != nil {
			p.draft.Notef("cloud-init takes each OpenNebula VM for one instance for ever, so the guest applies first-boot " +
				"settings again only after `cloud-init clean` and a reboot. one-context applies keys and host name at once, " +
				"the user and password only with cloudInit.oneContext, and no user data a second time")
		}
		if _, due := c[addressFiles]; due {
			p.checkFiles()
		}
		if p.preview && slices.ContainsFunc(c.paths(), input.Paths{"cloudInit"}.Covers) {
			for _, text := range p.lostOnOneContext() {
				p.draft.Add(warning(text))
			}
		}
		p.draft.context = append(p.draft.context, configure{c})
	}
	if c := p.outstanding(coldSections...); len(c) > 0 {
		p.draft.cold = append(p.draft.cold, configure{c})
		p.draft.restartFor = append(p.draft.restartFor, c.paths()...)
	}
	p.checkGraphics()
	p.checkReadiness()
}

func (p settingsPlanner) checkReadiness() {
	if policy := p.spec.Policy; policy.Waits() && policy.WaitFor != lifecycle.ReadyPort && !p.catalog.session.atLeast(7, 4) {
		p.draft.Problems.Addf("waitFor", "%s needs the guest agent's report, which OpenNebula passes on only from 7.4 on. "+
			"Use waitFor: port. The leased addresses are in the outputs without any wait", policy.WaitFor)
	}
}

func (p settingsPlanner) checkGraphics() {
	_, declared := p.spec.Settings["GRAPHICS/TYPE"]
	inherited := p.defaultAt("GRAPHICS/TYPE") != "" || (p.vm.value("GRAPHICS/TYPE") != "" && p.record.Applied["GRAPHICS/TYPE"] == nil)
	for address := range p.spec.Settings {
		if sectionOf(address) == "GRAPHICS" && !declared && !inherited && !p.spec.Unmanaged.Covers("graphics.type") {
			p.draft.Problems.Addf("graphics.type", "is required, since the VM inherits no console. Set it to vnc")
		}
	}
}

// account returns the id of the user or group in c, or none. Few users may list those, so an id is not checked.
func (p settingsPlanner) account(c changes, address string, k kind) int {
	s, ok := c[address]
	if id, err := parseID(s.Value); !ok || err == nil {
		return id
	}
	return p.lookUp(p.draft, s.Paths[0], k, s.Value).id()
}

// planCapacity comes last, since a restart for another reason makes a live resize pointless.
func (p settingsPlanner) planCapacity() {
	c := p.outstanding(addressCPU, addressVCPU, addressMemory)
	live := p.catalog.session.atLeast(6, 0) && (len(p.draft.restartFor) == 0 || p.spec.Policy.NeverRestart)
	hot, cold := changes{}, changes{}
	for address, s := range c {
		wanted, _ := strconv.Atoi(s.Value)
		limit := max(p.vm.number("TEMPLATE/"+address+"_MAX"), p.vm.number(Attributes+"/"+address+"_MAX"))
		if limit > 0 && wanted > limit {
			p.draft.Problems.Addf(s.Paths[0], "is above the maximum that %s was created with (%s_MAX is %d). "+
				"Ask for less, or rebuild the VM with `pulumi up --replace`", p.vm, address, limit)
		}
		// The server accepts any live resize, but a guest can only gain what was reserved for it.
		if live && !p.notLive[address] && (address == addressCPU || (limit > 0 && wanted > p.vm.number("TEMPLATE/"+address))) {
			hot[address] = s
		} else {
			cold[address] = s
		}
	}
	if len(cold) > 0 && !p.spec.Policy.NeverRestart {
		hot, cold = nil, c
	}
	if len(hot) > 0 {
		p.draft.capacity = append(p.draft.capacity, resize{hot, p.liveness()})
		// The KVM driver's resize script changes only the vCPUs and the memory.
		if _, weighs := hot[addressCPU]; weighs && p.liveness() != notWhileRunning {
			p.draft.Notef("the new cpu is reserved at once, but the host weighs the VM by it only from its next power-on")
		}
	}
	if len(cold) > 0 {
		p.draft.cold = append(p.draft.cold, resize{changes: cold})
		p.draft.restartFor = append(p.draft.restartFor, cold.paths()...)
	}
}

// A liveness says what happens if the host refuses a change to a running VM.
type liveness int

const (
	// notWhileRunning is for a change that is made while the VM is off.
	notWhileRunning liveness = iota
	liveOrWait
	liveOrRestart
)

// note completes the text of a step.
func (l liveness) note() string {
	switch l {
	case liveOrWait:
		return " (live, if the host can)"
	case liveOrRestart:
		return " (live; with a restart if the host cannot)"
	}
	return ""
}

func (p settingsPlanner) liveness() liveness {
	switch {
	case p.vm.state().status() != lifecycle.Running || p.shouldStop():
		return notWhileRunning
	case p.spec.Policy.NeverRestart:
		return liveOrWait
	}
	return liveOrRestart
}

// planPlacement migrates. The server cannot change both host and datastore in one live migration.
func (p settingsPlanner) planPlacement() {
	place := func(address string, k kind) *element {
		s, ok := p.spec.Settings[address]
		if !ok || p.spec.leavesAlone(s.Paths...) {
			return nil
		}
		return p.lookUp(p.draft, s.Paths[0], k, s.Value)
	}
	host := place(addressHost, hosts)
	datastore := place(addressDatastore, datastores)
	now := p.vm.history()
	if datastore != nil && datastore.number("TYPE") != systemDatastore {
		p.draft.Problems.Addf("systemDatastore", "%q holds images, not running VMs. %s", datastore.text("NAME"), p.catalog.datastoreChoices("", systemDatastore))
	}
	if now == nil {
		return
	}
	if host != nil && host.id() != now.number("HID") {
		p.draft.devices = append(p.draft.devices, planHostMigration(host))
	}
	if datastore == nil || datastore.id() == now.number("DS_ID") {
		return
	}
	if from, to := now.text("TM_MAD"), datastore.text("TM_MAD"); from != to {
		p.draft.Problems.Addf("systemDatastore", "OpenNebula cannot move a VM between datastores of different drivers (%s and %s). "+
			"Choose a datastore with the driver %[1]s", from, to)
	}
	if p.catalog.session.atLeast(6, 0) && !p.notLive[addressDatastore] {
		p.draft.devices = append(p.draft.devices, planDatastoreMigration(datastore, p.liveness()))
	} else {
		p.draft.offline = append(p.draft.offline, planDatastoreMigration(datastore, notWhileRunning))
		p.draft.restartFor = append(p.draft.restartFor, "systemDatastore")
	}
}

// The types of datastore.
const (
	imageDatastore  = 0
	systemDatastore = 1
)

func (c catalog) datastoreChoices(given string, datastoreType int) string {
	var names []string
	for _, datastore := range c.pools[datastores] {
		if datastore.number("TYPE") == datastoreType {
			names = append(names, datastore.text("NAME"))
		}
	}
	return input.Choices(given, names)
}
