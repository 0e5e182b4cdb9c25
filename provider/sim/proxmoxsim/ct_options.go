package proxmoxsim

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// containerValues picks a container's options out of a create or an update.
func (r *call) containerValues() config.Settings {
	values := config.Settings{}
	for key, value := range r.args {
		if _, isOption := config.ContainerOptions[key]; isOption {
			values[key] = value
		}
	}
	if values.Has("cpuunits") {
		values["cpuunits"] = strconv.Itoa(min(max(values.Number("cpuunits", 0), 1), 10000))
	}
	return values
}

func onlyForRoot(forbidden bool, what string) {
	if forbidden {
		panic(&Error{Status: http.StatusForbidden, Message: "Permission check failed (" + what + " is only allowed for root@pam)"})
	}
}

// needContainerKey is check_ct_modify_config_perm for one key. values lacks a key that is deleted.
func (r *call) needContainerKey(key string, old, values config.Settings) {
	if r.user == rootUser {
		return
	}
	need := func(privilege string) { r.needOnVM(r.vmid, r.args["pool"], privilege) }
	switch family := config.Family(key); {
	case key == "cores" || key == "cpuunits" || key == "cpulimit":
		need("VM.Config.CPU")
	case key == "memory" || key == "swap":
		need("VM.Config.Memory")
	case config.IsMount(key):
		need("VM.Config.Disk")
		if values.Has(key) {
			r.needMount(config.ParseDrive(key, values[key]))
		}
	case family == "net" || key == "nameserver" || key == "searchdomain" || key == "hostname":
		need("VM.Config.Network")
		r.needBridges(old, key)
		r.needBridges(values, key)
	case key == "features":
		r.needFeatures(old, values)
	case key == "tags":
		r.needTags(r.vmid, old[key], values[key])
	default:
		onlyForRoot(family == "dev", "configuring device passthrough")
		onlyForRoot(key == "hookscript", "changing the hookscript")
		need("VM.Config.Options")
	}
}

func (r *call) needMount(d config.Drive) {
	onlyForRoot(d.IsBind(), "mount point type "+d.MountType())
	if fresh := config.NewDisk.FindStringSubmatch(d.File()); fresh != nil {
		r.need("/storage/"+fresh[1], "Datastore.AllocateSpace")
		return
	}
	vol := r.cluster.storages.describeOn(r.node, d.File())
	dieIf(vol == nil, "unable to parse volume ID '%s'", d.File())
	r.needVolume(vol)
}

func (r *call) needFeatures(old, values config.Settings) {
	onlyForRoot(!old.On("unprivileged"), "changing feature flags for privileged container")
	for _, flag := range config.ChangedFeatures(old["features"], values["features"]) {
		onlyForRoot(flag != "nesting", "changing feature flags (except nesting)")
		r.needOnVM(r.vmid, r.args["pool"], "VM.Allocate")
	}
}

// tidyValue checks a new value as update_pct_config does, and returns it as it is stored.
func (ops containerOps) tidyValue(v *vm, key, value string) string {
	switch {
	case config.IsMount(key):
		v.checkProtection(fmt.Sprintf("can't update CT %d drive '%s'", v.id, key))
		if d := config.ParseDrive(key, value); !d.IsBind() {
			name, _, _ := strings.Cut(d.File(), ":")
			dieIf(!ops.cluster.storages.get(name).holds("rootdir"), "storage '%s' does not allow content type 'rootdir' (Container)", name)
		}
	case key == "hookscript":
		dieIf(ops.cluster.storages.lookUp(ops.proc.node, value) == nil, "script '%s' does not exist", value)
	case key == "nameserver" || key == "searchdomain":
		return strings.Join(config.SplitList(value), " ")
	case key == "unprivileged":
		die("unable to modify read-only option: 'unprivileged'")
	case key == "tags":
		return config.UniqueTags(ops.cluster.tagStyle, value)
	case config.Family(key) == "net":
		nic := config.ParseAs("ct-net", value)
		ops.proc.node.checkBridge(nic)
		dieIf(nic.Number("mtu", 0) > bridgeMTU, "%s: MTU size '%s' is bigger than bridge MTU '%d'", key, nic["mtu"], bridgeMTU)
		dieIf(nic.On("host-managed") && nic["ip6"] == "auto" && !nic.On("link_down"),
			"%s: SLAAC is not supported for host-managed network configuration.", key)
	}
	return value
}

const bridgeMTU = 1500

// printContainerNIC gives a NIC a new MAC address if it has none.
func printContainerNIC(nic config.Settings) string {
	nic = nic.Updated(config.Settings{"hwaddr": cmp.Or(nic["hwaddr"], randomMAC()), "type": "veth"})
	return config.PrintProperties("name="+nic["name"], nic, "name")
}

// withNewMACs returns a configuration in which every NIC has another address.
func withNewMACs(conf config.Settings) config.Settings {
	conf = conf.Clone()
	for _, key := range conf.KeysOf("net") {
		conf[key] = printContainerNIC(config.ParseAs("ct-net", conf[key]).Without("hwaddr"))
	}
	return conf
}
