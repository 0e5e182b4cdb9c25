package vm

import (
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

// changes compares a program with the VM as state has it, by meaning. It contacts no server.
func (s State) changes(call *kit.Call, args Args, record qemu.Record) kit.Changes {
	before, after := attribute.All(s.cleaned(), call.EmptyInState), attribute.All(args.cleaned(), call.Empty)
	changes := kit.Changes{}
	for path, a := range after {
		stored, had := before[path]
		switch {
		case path == "node" || path == "nodes":
			if allowed := attribute.Texts(a.Value); len(allowed) > 0 && !slices.Contains(allowed, s.CurrentNode) {
				changes[path] = p.Update
			}
		case record.Imported && !had && isOrigin(path) && !isNewDisk(path, before):
			// The server does not say where a VM came from, and an unknown origin is not a different one.
		case a.IsObject():
			if !had && (a.IsDevice() || slices.Contains([]string{"clone", "ha", "cloudInit", "firewall"}, path)) {
				changes[path] = p.Add
			}
		case a.SameAs(stored, record.TagCase):
		case had:
			changes[path] = p.Update
		default:
			changes[path] = p.Add
		}
	}
	s.addDrops(changes, before, after, record)
	if wanted := args.cloudInit().Wanted; wanted && kit.Value(s.CloudInit).Slot == nil && changes["cloudInit"] == "" {
		changes["cloudInit"] = p.Update // The drive is missing.
	} else if !wanted && record.CloudInitSlot != "" && !call.Unknown.Touches("nics") {
		changes["cloudInit"] = p.Delete
	}
	if args.VMID != nil && *args.VMID != s.VMID {
		changes["vmId"] = p.UpdateReplace
	}
	return changes.Within(call)
}

// addDrops adds what the program no longer has, if that is ours to reset.
func (s State) addDrops(changes kit.Changes, before, after map[string]attribute.Attribute, record qemu.Record) {
	for path, a := range before {
		_, kept := after[path]
		_, parentKept := after[kit.Parent(path)]
		switch {
		case kept || (isOrigin(path) && record.Imported):
		case path == "clone" || (a.IsLocal() && !a.SameAs(attribute.Attribute{}, false) && (parentKept || !strings.HasPrefix(path, "disks."))):
			changes[path] = p.Delete
		case strings.HasSuffix(path, ".diskId") && parentKept && (!record.Imported || record.Applied[kit.Parent(path)] != ""):
			changes[path] = p.Delete
		}
	}
	for path, location := range record.Applied {
		// A disk whose removal waits for a restart has been dealt with.
		if _, kept := after[path]; !kept && !slices.Contains(record.Pending, location) || !kept && before[path].Value.IsValid() {
			changes[path] = p.Delete
		}
	}
}

// isOrigin reports an input that is read at creation only.
func isOrigin(path string) bool { return input.Paths{"clone", "disks.*.image"}.Covers(path) }

func isNewDisk(path string, before map[string]attribute.Attribute) bool {
	return strings.HasPrefix(path, "disks.") && !before[kit.Parent(path)].Value.IsValid()
}

// cleaned returns the settings with cloud-init's documents as the guest gets them.
func (s Settings) cleaned() Settings {
	if s.CloudInit != nil {
		ci := *s.CloudInit
		for _, text := range []**string{&ci.UserData, &ci.VendorData, &ci.NetworkConfig} {
			*text = kit.Optional(cloudinit.CleanText(kit.Value(*text)))
		}
		s.CloudInit = &ci
	}
	return s
}

// collides reports whether a replacement made from args could not exist beside this VM.
func (s State) collides(call *kit.Call, args Args) bool {
	exclusive := input.Paths{"nics.*.mac", "nics.*.ipv4", "nics.*.ipv6", "pciDevices.*.mapping", "pciDevices.*.host",
		"usbDevices.*.mapping", "usbDevices.*.host", "disks.*.diskId", "disks.*.hostPath"}
	held := map[string]bool{}
	for i, settings := range []Settings{s.Settings, args.Settings} {
		for path, a := range attribute.All(settings, nil) {
			if a.IsObject() || !exclusive.Covers(path) {
				continue
			}
			setting, _ := a.Setting(false) // Check has seen to that.
			value := strings.ToLower(setting.Value)
			if strings.HasPrefix(path, "nics.") {
				value, _, _ = strings.Cut(value, "/")
			}
			if i == 1 && held[value] {
				return true
			}
			held[value] = held[value] || (i == 0 && !slices.Contains([]string{"dhcp", "auto", "spice"}, value))
		}
	}
	return kit.Value(args.VMID) == s.VMID || slices.ContainsFunc(call.Unknown, exclusive.Touches)
}
