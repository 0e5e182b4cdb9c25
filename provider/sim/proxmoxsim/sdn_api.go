package proxmoxsim

import (
	"cmp"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

func addSDNRoutes() {
	const (
		base, allocate = "/cluster/sdn", "/sdn SDN.Allocate"
		views, token   = "pending:bool running:bool", " lock-token@9.0:str"
		update         = " delete:str digest:str<64"
		zone           = token + " nodes:str mtu:int ipam:str dhcp:(dnsmasq) bridge:str tag:int[0..] vlan-protocol:(802.1q|802.1ad) peers:str vxlan-port:int[1..65536]"
		vnet           = token + " tag:int[1..16777215] alias:str<256 vlanaware:bool isolate-ports@8.3:bool"
		subnet         = token + " gateway:str snat:bool dhcp-range:list dhcp-dns-server:str"
	)
	protected("PUT "+base, allocate, "release-lock@9.0:bool"+token, applySDN)
	protected("POST "+base+"/lock", allocate, "allow-pending:bool", lockSDN)
	protected("DELETE "+base+"/lock", allocate, "force:bool"+token, unlockSDN)
	protected("POST "+base+"/rollback", allocate, "release-lock:bool"+token, rollBackSDN)
	protected("GET NODE/sdn/zones", "", "", listZonesOnNode)
	protected("GET NODE/sdn/zones/{zone}/content", "/sdn/zones/{zone} SDN.Audit", "", listVnetsOnNode)
	open("GET "+base+"/controllers", "", views, func(*call) any { return []object{} })
	open("GET "+base+"/fabrics/all", "", views, func(r *call) any {
		r.notImplementedIf(r.cluster.version < 900)
		return object{"fabrics": []object{}, "nodes": []object{}}
	})

	for _, kind := range []sdnKind{
		{"zone", base + "/zones", "!zone:sdn-id !type:(simple|vlan|qinq|vxlan)", zone},
		{"vnet", base + "/vnets", "!vnet:sdn-id !zone:str type:(vnet)", "zone:str" + vnet},
		{"subnet", base + "/vnets/{vnet}/subnets", "!subnet:str !type:(subnet)", subnet},
	} {
		one := kind.path + "/{" + kind.name + "}"
		open("GET "+kind.path, "", views, kind.list)
		open("GET "+one, "", views, kind.show)
		protected("POST "+kind.path, "", kind.options+" "+kind.identity, kind.create)
		protected("PUT "+one, "", kind.options+update, kind.update)
		protected("DELETE "+one, "", token, kind.remove)
	}
}

// sdnKind is zone, vnet or subnet. Its identity and options are the parameters of a create.
type sdnKind struct{ name, path, identity, options string }

func (k sdnKind) in(s sdnConfig) map[string]config.Settings { return s.objects[k.name+"s"] }

func (k sdnKind) staged(r *call) config.Settings {
	conf, exists := k.in(r.cluster.sdn.staged)[r.args[k.name]]
	k.dieUnless(exists, r)
	return conf
}

func (k sdnKind) dieUnless(exists bool, r *call) {
	dieIf(!exists, "%s '%s' does not exist", strings.TrimSuffix("sdn "+k.name, " zone"), r.args[k.name])
}

// need checks a privilege on the zone or the vnet that a call names. The vnet must be staged.
func (k sdnKind) need(r *call, privileges ...string) {
	if k.name == "zone" {
		r.need("/sdn/zones/"+r.args["zone"], "SDN.Allocate")
		return
	}
	r.need("/sdn/zones/"+sdnKind{name: "vnet"}.staged(r)["zone"]+"/"+r.args["vnet"], privileges...)
}

var sdnNumbers = []string{"mtu", "tag", "snat", "vlanaware", "isolate-ports", "vxlan-port"}

// row returns an object in the view that a call asks for, or nil.
func (k sdnKind) row(r *call, id string) object {
	sdn := &r.cluster.sdn
	staged, running := k.in(sdn.staged)[id], k.in(sdn.running)[id]
	var row object
	switch {
	case r.args.On("pending"):
		row = pendingRow(staged, running)
	case r.args.On("running") && running != nil:
		row = running.Object(sdnNumbers...)
	case !r.args.On("running") && staged != nil:
		row = staged.WithDigest(config.DigestOf(k.in(sdn.staged)), sdnNumbers...)
	}
	if row == nil {
		return nil
	}
	row[k.name], row["digest"] = id, cmp.Or(row["digest"], nil)
	if k.name == "subnet" {
		parts := strings.Split(id, "-")
		ranges := []object{}
		for text := range strings.FieldsSeq(textOf(row["dhcp-range"])) {
			ranges = append(ranges, config.ParseAs("dhcp-range", text).Object())
		}
		maps.Copy(row, object{"id": id, "zone": parts[0], "network": parts[1], "mask": parts[2], "cidr": parts[1] + "/" + parts[2], "dhcp-range": ranges})
	}
	return row
}

func textOf(value any) string {
	text, _ := value.(string)
	return text
}

// pendingRow has the running values, and the staged ones beside them. A removed one of any type is the word deleted.
func pendingRow(staged, running config.Settings) object {
	if staged == nil && running == nil {
		return nil
	}
	row, pending := running.Object(sdnNumbers...), object{}
	for key, value := range staged.Object(sdnNumbers...) {
		switch {
		case key == "type" || key == "vnet":
			row[key] = value
		case key == "dhcp-range" && staged[key] != running[key]:
			pending[key] = strings.Fields(staged[key])
		case staged[key] != running[key]:
			pending[key] = value
		}
	}
	for key := range running {
		if staged != nil && !staged.Has(key) {
			pending[key] = "deleted"
		}
	}
	switch {
	case staged == nil:
		row["state"], row["pending"] = "deleted", pending
	case running == nil:
		row["state"], row["pending"] = "new", pending
	case len(pending) > 0:
		row["state"], row["pending"] = "changed", pending
	}
	return row
}

func (k sdnKind) list(r *call) any {
	if k.name == "subnet" {
		k.need(r, "SDN.Audit", "SDN.Allocate")
	}
	all, rows := maps.Clone(k.in(r.cluster.sdn.running)), []object{}
	maps.Copy(all, k.in(r.cluster.sdn.staged))
	for _, id := range sortedKeys(all) {
		path := normalPath("/sdn/zones/" + all[id]["zone"] + "/" + id)
		isListed := all[id]["vnet"] == r.args["vnet"] && (k.name == "subnet" || r.can(path, "SDN.Audit", "SDN.Allocate"))
		if row := k.row(r, id); row != nil && isListed {
			rows = append(rows, row)
		}
	}
	return rows
}

func (k sdnKind) show(r *call) any {
	k.need(r, "SDN.Audit", "SDN.Allocate")
	row := k.row(r, r.args[k.name])
	k.dieUnless(row != nil, r)
	return row
}

// edited applies a call to an object's settings.
func (k sdnKind) edited(r *call, conf config.Settings) config.Settings {
	conf = conf.Updated(r.args.Without(k.name, "lock-token"))
	if r.args.Has("dhcp-range") {
		conf["dhcp-range"] = strings.Join(r.params["dhcp-range"], " ")
	}
	if !aliasPattern.MatchString(conf["alias"]) {
		delete(conf, "alias") // It is written, and does not parse when it is read.
	}
	return conf
}

var aliasPattern = regexp.MustCompile(`^[()-_.\w\s]*$`)

func (k sdnKind) create(r *call) any {
	id, conf := r.args[k.name], k.edited(r, config.Settings{"type": k.name})
	switch k.name {
	case "zone":
		r.need("/sdn/zones", "SDN.Allocate")
		checkZoneOptions(conf)
	case "vnet":
		r.need("/sdn/zones/"+conf["zone"], "SDN.Allocate")
	default:
		k.need(r, "SDN.Allocate")
		id = sdnKind{name: "vnet"}.staged(r)["zone"] + "-" + strings.Replace(id, "/", "-", 1)
	}
	return r.changeSDN("create sdn "+k.name+" object failed", func(sdn *sdnManager) {
		dieIf(k.in(sdn.staged)[id] != nil, "sdn %s object ID '%s' already defined", k.name, id)
		k.store(sdn.staged, id, conf)
	})
}

func (k sdnKind) update(r *call) any {
	k.need(r, "SDN.Allocate")
	return r.changeSDN("update sdn "+k.name+" object failed", func(sdn *sdnManager) {
		checkDigest(r.args["digest"], config.DigestOf(k.in(sdn.staged)))
		k.store(sdn.staged, r.args[k.name], k.edited(r, k.staged(r)))
	})
}

func (k sdnKind) store(staged sdnConfig, id string, conf config.Settings) {
	switch k.name {
	case "zone":
		staged.checkZone(id, conf)
	case "vnet":
		staged.checkVnet(id, conf)
	default:
		staged.checkSubnet(id, conf)
	}
	k.in(staged)[id] = conf
}

func (k sdnKind) remove(r *call) any {
	k.need(r, "SDN.Allocate")
	return r.changeSDN("delete sdn "+k.name+" object failed", func(sdn *sdnManager) {
		id := r.args[k.name]
		k.staged(r)
		if vnets := sdn.staged.having("vnets", "zone", id); k.name == "zone" && len(vnets) > 0 {
			die("zone %s is used by vnet %s at /usr/share/perl5/PVE/Network/SDN/Zones/Plugin.pm line 149.", id, vnets[0])
		}
		badParamIf(k.name == "vnet" && len(sdn.staged.having("subnets", "vnet", id)) > 0, "vnet", "Can't delete vnet if subnets exists")
		delete(k.in(sdn.staged), id)
	})
}

// zoneOptions has the options that only some types of zone take. One with a ! is required.
var zoneOptions = config.Settings{"simple": "dhcp", "vlan": "!bridge", "qinq": "!bridge !tag vlan-protocol", "vxlan": "peers vxlan-port"}

func checkZoneOptions(conf config.Settings) {
	allowed := []string{"type", "nodes", "mtu", "ipam"}
	for option := range strings.FieldsSeq(zoneOptions[conf["type"]]) {
		name, isRequired := strings.CutPrefix(option, "!")
		dieIf(isRequired && !conf.Has(name), "missing value for required option '%s'", name)
		allowed = append(allowed, name)
	}
	for _, key := range sortedKeys(conf) {
		dieIf(!slices.Contains(allowed, key), "unexpected property '%s'", key)
	}
}

func (s sdnConfig) checkZone(id string, conf config.Settings) {
	checkZoneOptions(conf)
	badParamIf(conf.Has("ipam") && conf["ipam"] != "pve", "ipam", "%s not existing", conf["ipam"])
	hasSubnets := slices.ContainsFunc(sortedKeys(s.objects["subnets"]), func(subnet string) bool { return strings.HasPrefix(subnet, id+"-") })
	badParamIf(hasSubnets && conf["ipam"] != s.objects["zones"][id]["ipam"], "ipam", "can't change ipam if a subnet is already defined in this zone")
}

func (s sdnConfig) checkVnet(id string, conf config.Settings) {
	kind := s.objects["zones"][conf["zone"]]["type"]
	dieIf(kind == "", "cannot lookup undefined type! at /usr/share/perl5/PVE/API2/Network/SDN/Vnets.pm line 326.")
	badParamIf(kind == "simple" && conf.Has("tag"), "tag", "vlan tag is not allowed on simple zone")
	badParamIf((kind == "vlan" || kind == "vxlan") && !conf.Has("tag"), "tag", "missing %s tag", kind)
	badParamIf(kind != "vxlan" && conf.Number("tag", 0) > 4096, "tag", "vlan tag max value is 4096")
	for _, other := range s.having("vnets", "zone", conf["zone"]) {
		isTaken := other != id && kind != "simple" && s.objects["vnets"][other]["tag"] == conf["tag"]
		badParamIf(isTaken, "tag", "tag %s already exist in vnet %s", conf["tag"], other)
	}
	hasSubnets := len(s.having("subnets", "vnet", id)) > 0
	badParamIf(hasSubnets && conf["zone"] != s.objects["vnets"][id]["zone"], "zone", "can't change zone if subnets exist")
	badParamIf(hasSubnets && conf.On("vlanaware"), "vlanaware", "vlanaware vnet is not compatible with subnets")
}

func (s sdnConfig) checkSubnet(id string, conf config.Settings) {
	_, text, _ := strings.Cut(id, "-")
	network, err := netip.ParsePrefix(strings.Replace(text, "-", "/", 1))
	badParamIf(err != nil, "subnet", "value does not look like a valid CIDR network")
	badParamIf(s.objects["vnets"][conf["vnet"]].On("vlanaware"), "vnet", "you can't add a subnet on a vlanaware vnet")
	gateway, _ := netip.ParseAddr(conf["gateway"])
	badParamIf(conf.Has("gateway") && !network.Contains(gateway), "gateway", "%s is not in subnet %s", conf["gateway"], network)
}
