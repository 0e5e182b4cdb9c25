package opennebulasim

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// vmCreation makes VMs from templates.
type vmCreation struct {
	cloud  *Cloud
	nextID int
}

// serverAttributes go to a VM's TEMPLATE. Any other stays in its USER_TEMPLATE.
var serverAttributes = strings.Fields(`CPU VCPU MEMORY VCPU_MAX MEMORY_MAX MEMORY_SLOTS MEMORY_RESIZE_MODE CPU_COST MEMORY_COST
	DISK_COST DISK NIC NIC_ALIAS NIC_DEFAULT CONTEXT OS FEATURES CPU_MODEL GRAPHICS VIDEO INPUT RAW PCI TOPOLOGY NUMA_NODE
	VMGROUP EMULATOR SUBMIT_ON_HOLD TEMPLATE_ID TM_MAD_SYSTEM`)

func (vc *vmCreation) allocate(a args) (any, *Error) {
	t, err := templateArg(a.text(0), codeInternal)
	if err != nil {
		return nil, err
	}
	if name := vc.cloud.restrictedIn(t, nil); name != "" {
		return nil, vc.cloud.denied("VM Template includes a restricted attribute %s.", name)
	}
	return vc.create(t, "one", a.flag(1))
}

// create makes a VM from a template. One without a name gets the stem and its id.
func (vc *vmCreation) create(t tmpl.Template, stem string, hold bool) (any, *Error) {
	if err := vc.authorizeDevices(t, vc.cloud.cause.user.id); err != nil {
		return nil, err
	}
	id := vc.nextID
	v := &vm{
		object:  vc.cloud.newObject(id, cmp.Or(t.Remove("NAME").Get("NAME"), fmt.Sprintf("%s-%d", stem, id))),
		created: vc.cloud.now.Unix(), copies: map[string]string{}, stopWith: StepShutdown,
		judged: vc.cloud.cause.actor.MakeMachine(id), drives: map[string]*referee.Drive{},
	}
	for _, name := range serverAttributes {
		v.template = append(v.template, t.Remove(name)...)
	}
	v.userTemplate = t
	v.template.Set("VMID", id)
	if hold {
		v.template.Set("SUBMIT_ON_HOLD", "YES")
	}
	if problem := vc.build(v); problem != "" {
		for _, img := range vc.cloud.images {
			delete(img.vms, id)
		}
		for _, n := range vc.cloud.networks {
			maps.DeleteFunc(n.leases, func(_, holder int) bool { return holder == id })
		}
		return nil, fail(codeInternal, "%s", problem)
	}
	vc.nextID++
	vc.cloud.vms[id] = v
	for _, disk := range v.template.Vectors("DISK") {
		vc.cloud.reporter.noteDisk(v, disk)
	}
	vc.cloud.lifecycle.move(v, vc.firstState(v))
	return id, nil
}

// firstState is where a new VM waits, which depends on whether its images are ready.
func (vc *vmCreation) firstState(v *vm) string {
	state := pick(tmpl.IsYes(v.template.Get("SUBMIT_ON_HOLD")), "HOLD", "PENDING")
	for _, disk := range v.template.Vectors("DISK") {
		if img := vc.cloud.imageOf(disk); img != nil && img.phase == imageFailed {
			return "CLONING_FAILURE"
		} else if img != nil && img.phase == imageWriting {
			state = "CLONING"
		}
	}
	return state
}

// authorizeDevices checks the caller's right to the images, networks and security groups named.
func (vc *vmCreation) authorizeDevices(t tmpl.Template, uid int) (err *Error) {
	note := func(_ any, denied *Error) {
		if denied != nil && denied.Code == codeAuthorization {
			err = cmp.Or(err, denied)
		}
	}
	for _, disk := range t.Vectors("DISK") {
		if img, ok := imageKind.referenced(vc.cloud, disk, "IMAGE", uid); ok {
			note(imageKind.get(vc.cloud, img.id, use))
		}
	}
	for _, nic := range t.Vectors("NIC") {
		if n, ok := networkKind.referenced(vc.cloud, nic, "NETWORK", uid); ok {
			note(networkKind.get(vc.cloud, n.id, use))
		}
		for _, id := range groupsOf(nic) {
			note(securityGroupKind.get(vc.cloud, id, use))
		}
	}
	return err
}

// build checks a new VM and acquires its devices. It returns the server's objection, or nothing.
func (vc *vmCreation) build(v *vm) string {
	for _, step := range []func(*vm) string{
		func(v *vm) string { return cmp.Or(nameProblem(v.name), capacityProblem(v.template)) },
		vc.cloud.nics.acquireAll, vc.cloud.disks.acquireAll,
		func(v *vm) string { return setBootOrder(v.template) },
		vc.cloud.contexts.build,
	} {
		if problem := step(v); problem != "" {
			return problem
		}
	}
	vc.normalise(v.template)
	if vc.cloud.version >= 600 {
		if v.template.Vector("OS") == nil {
			v.template.Add("OS", tmpl.Vector{})
		}
		d := digest(fmt.Sprint(vc.cloud.secret, v.id))
		v.template.Vector("OS").Fill(tmpl.Vector{"UUID": strings.Join([]string{d[:8], d[8:12], "4" + d[13:16], "9" + d[17:20], d[20:32]}, "-")})
	}
	requirements := "!(PIN_POLICY = PINNED)"
	if slices.ContainsFunc(v.template, func(a tmpl.Attribute) bool { return a.Vector["CLUSTER_ID"] != "" }) {
		requirements = "(CLUSTER_ID = 0) & " + requirements
		v.template.Set("AUTOMATIC_DS_REQUIREMENTS", `("CLUSTERS/ID" @> 0)`)
		v.template.Set("AUTOMATIC_NIC_REQUIREMENTS", `("CLUSTERS/ID" @> 0)`)
	}
	v.template.Set("AUTOMATIC_REQUIREMENTS", requirements)
	return pick(v.template.Storable() && v.userTemplate.Storable(), "", "Error transforming the VM to XML.")
}

func capacityProblem(t tmpl.Template) string {
	whole := func(name string) bool {
		return tmpl.Number(t.Get(name)) > 0 && fmt.Sprint(tmpl.Number(t.Get(name))) == t.Get(name)
	}
	switch {
	case !whole("MEMORY"):
		return "MEMORY attribute must be a positive integer value."
	case tmpl.Decimal(t.Get("CPU")) <= 0:
		return "CPU attribute must be a positive float or integer value."
	case t.Get("VCPU") != "" && !whole("VCPU"):
		return "VCPU attribute must be a positive integer value."
	}
	return ""
}

// normalise rewrites the values that the server does not store as given.
func (vc *vmCreation) normalise(t tmpl.Template) {
	if features := t.Vector("FEATURES"); vc.cloud.version >= 704 {
		for key, value := range features.Only([]string{"PAE", "ACPI", "APIC", "HYPERV", "LOCALTIME", "GUEST_AGENT"}) {
			features[key] = pick(tmpl.IsYes(value), "YES", "NO")
		}
	}
	graphics := t.Vector("GRAPHICS")
	if tmpl.IsYes(graphics["RANDOM_PASSWD"]) {
		graphics.Fill(tmpl.Vector{"PASSWD": digest(vc.cloud.secret + t.Get("VMID") + "graphics")})
	}
	limit := map[string]int{"vnc": 8, "spice": 59}[strings.ToLower(graphics["TYPE"])]
	if vc.cloud.version >= 608 && limit > 0 && len(graphics["PASSWD"]) > limit {
		graphics["PASSWD"] = strings.ToValidUTF8(graphics["PASSWD"][:limit], "")
	}
}

var bootDevice = regexp.MustCompile(`^(DISK|NIC)(\d+)$`)

// setBootOrder numbers the devices that OS/BOOT names.
func setBootOrder(t tmpl.Template) string {
	for _, device := range slices.Concat(t.Vectors("DISK"), t.Vectors("NIC")) {
		delete(device, "ORDER")
	}
	order := t.Vector("OS")["BOOT"]
	for i, name := range strings.FieldsFunc(strings.ToUpper(order), func(r rune) bool { return r == ',' }) {
		m := bootDevice.FindStringSubmatch(name)
		if m == nil {
			return fmt.Sprintf("Wrong OS/BOOT value: \"%s\" should be a comma-separated list of disk# or nic#", order)
		}
		device := t.Find(m[1], m[1]+"_ID", tmpl.Number(m[2]))
		if device == nil {
			return fmt.Sprintf("Wrong OS/BOOT value. Device with %s_ID %s not found", m[1], m[2])
		}
		device["ORDER"] = fmt.Sprint(i + 1)
	}
	return ""
}
