package proxmoxsim

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

func (s settings) cloudInitDrive() (drive, bool) {
	for _, d := range s.drives() {
		if d.isCloudInit() {
			return d, true
		}
	}
	return drive{}, false
}

// buildSeed writes the cloud-init image, and makes its volume again if that is missing.
func (p *proc) buildSeed(v *vm, conf settings) {
	d, found := conf.cloudInitDrive()
	if !found {
		return
	}
	for _, snippet := range parseAs("cicustom", conf["cicustom"]) {
		p.existing(snippet)
	}
	if named := p.describeOn(p.node, d.file()); named.actual() == nil {
		p.allocate(named.store, named.owner, named.name, named.format, 4*MiB)
	}
	p.log("generating cloud-init ISO")
	v.seeded = conf.clone()
}

func regenerateCloudInit(r *call) any {
	r.lockVM(r.vmid, func() {
		v := r.load(r.vmid)
		v.checkLock()
		r.buildSeed(v, v.conf)
	})
	return nil
}

func showCloudInit(r *call) any {
	v := r.load(r.vmid)
	old, rows := v.seeded, []object{}
	if old == nil || !v.running() {
		old = v.conf
	}
	for _, key := range sortedKeys(old.updated(v.conf)) {
		changed := old[key] != v.conf[key]
		if !isCloudInitOption(key) || (family(key) == "ipconfig" && !changed) {
			continue
		}
		row := object{"key": key}
		if old.has(key) {
			row["value"] = optionValue(key, old[key])
		}
		if changed && v.conf.has(key) {
			row["pending"] = optionValue(key, v.conf[key])
		} else if changed {
			row["delete"] = 1
		}
		rows = append(rows, row)
	}
	return rows
}

func dumpCloudInit(r *call) any {
	v := r.load(r.vmid)
	switch r.args["type"] {
	case "user":
		if v.conf.has("cipassword") && !r.can(vmPath(v.id), "VM.Config.Cloudinit") {
			return userData(v.id, v.conf.updated(settings{"cipassword": "**********"}))
		}
		return userData(v.id, v.conf)
	case "network":
		return networkData(v.conf)
	}
	return "instance-id: " + digestOf(userData(v.id, v.conf), networkData(v.conf)) + "\n"
}

func userData(id int, conf settings) string {
	fqdn := cmp.Or(conf["name"], fmt.Sprint("VM", id))
	host, _, qualified := strings.Cut(fqdn, ".")
	if domains := splitList(conf["searchdomain"]); !qualified && len(domains) > 0 {
		fqdn += "." + domains[0]
	}
	text := "#cloud-config\nhostname: " + host + "\nmanage_etc_hosts: true\nfqdn: " + fqdn + "\n"
	if conf.has("ciuser") {
		text += "user: " + conf["ciuser"] + "\n"
	}
	if conf.has("cipassword") {
		text += "password: " + conf["cipassword"] + "\n"
	}
	if conf.has("sshkeys") {
		text += "ssh_authorized_keys:\n"
	}
	for line := range strings.Lines(unescape(conf["sshkeys"])) {
		line = strings.TrimSpace(line)
		if line != "" {
			text += "  - " + line + "\n"
		}
	}
	text += "chpasswd:\n  expire: False\nusers:\n  - default\n"
	if conf["ciupgrade"] != "0" {
		text += "package_upgrade: true\n"
	}
	return text
}

// networkConfig covers what matters here of both versions of cloud-init's network configuration.
type networkConfig struct {
	Network   *networkConfig `yaml:"network,omitempty"`
	Version   int            `yaml:"version"`
	Config    []networkItem  `yaml:"config"`
	Ethernets map[string]struct {
		Match        struct{ Macaddress string }
		Dhcp4, Dhcp6 bool
		AcceptRA     bool `yaml:"accept-ra"`
		Addresses    []string
	} `yaml:"ethernets,omitempty"`
}

type networkItem struct {
	Type    string           `yaml:"type"`
	Name    string           `yaml:"name,omitempty"`
	MAC     string           `yaml:"mac_address,omitempty"`
	Subnets []map[string]any `yaml:"subnets,omitempty"`
	Address []string         `yaml:"address,omitempty"`
	Search  []string         `yaml:"search,omitempty"`
}

func networkData(conf settings) string {
	document := networkConfig{Version: 1}
	for _, key := range conf.keysOf("net") {
		index := strings.TrimPrefix(key, "net")
		if !conf.has("ipconfig" + index) {
			continue
		}
		ip := parseAs("ipconfig", conf["ipconfig"+index])
		item := networkItem{Type: "physical", Name: "eth" + index, MAC: strings.ToLower(parseAs("net", conf[key])["macaddr"])}
		for _, suffix := range []string{"", "6"} {
			address := ip["ip"+suffix]
			if kind := (settings{"dhcp": "dhcp" + cmp.Or(suffix, "4"), "auto": "ipv6_slaac"})[address]; kind != "" {
				item.Subnets = append(item.Subnets, map[string]any{"type": kind})
			} else if strings.Contains(address, "/") {
				item.Subnets = append(item.Subnets, map[string]any{"type": "static" + suffix, "address": address, "gateway": ip["gw"+suffix]})
			}
		}
		document.Config = append(document.Config, item)
	}
	document.Config = append(document.Config, networkItem{Type: "nameserver", Address: splitList(conf["nameserver"]), Search: splitList(conf["searchdomain"])})
	text, _ := yaml.Marshal(document)
	return string(text)
}

// addressing is how a guest sets up one NIC.
type addressing struct {
	static       []string
	dhcp4, dhcp6 bool
}

// seedNetwork reads the network configuration from the cloud-init drive or from a cidata ISO.
func (c *Cluster) seedNetwork(v *vm) map[string]addressing {
	var documents [][]byte
	for _, d := range v.conf.drives() {
		if d.isCloudInit() {
			documents = append(documents, []byte(networkData(v.conf)))
		} else if vol := c.lookUp(v.node, d.file()); vol != nil && d.isCDROM() {
			documents = append(documents, seedFiles(vol.data)...)
		}
	}
	if documents == nil {
		return nil
	}
	return readNetwork(v.conf, documents)
}

// readNetwork returns, by MAC address, how the documents set up the NICs of a configuration. It skips what is not YAML.
func readNetwork(conf settings, documents [][]byte) map[string]addressing {
	macs := settings{}
	for i, key := range conf.keysOf("net") {
		macs[fmt.Sprint("eth", i)] = parseAs("net", conf[key])["macaddr"]
	}
	network := map[string]addressing{}
	for _, text := range documents {
		var document networkConfig
		if yaml.Unmarshal(text, &document) != nil {
			continue
		}
		section := cmp.Or(document.Network, &document)
		for name, nic := range section.Ethernets {
			network[strings.ToLower(cmp.Or(nic.Match.Macaddress, macs[name]))] = addressing{nic.Addresses, nic.Dhcp4, nic.Dhcp6 || nic.AcceptRA}
		}
		for _, item := range section.Config {
			network[strings.ToLower(cmp.Or(item.MAC, macs[item.Name]))] = item.addressing()
		}
	}
	return network
}

func (item networkItem) addressing() (setup addressing) {
	for _, subnet := range item.Subnets {
		kind, address := fmt.Sprint(subnet["type"]), fmt.Sprint(subnet["address"])
		if mask := net.ParseIP(fmt.Sprint(subnet["netmask"])).To4(); mask != nil {
			bits, _ := net.IPMask(mask).Size()
			address += fmt.Sprint("/", bits)
		}
		setup.static = append(setup.static, address)
		setup.dhcp4 = setup.dhcp4 || kind == "dhcp" || kind == "dhcp4"
		setup.dhcp6 = setup.dhcp6 || kind == "dhcp6" || strings.HasPrefix(kind, "ipv6_")
	}
	return setup
}

// seedFiles returns the files at the top of an ISO 9660 image, if it is labelled cidata.
func seedFiles(image []byte) (files [][]byte) {
	const sector, descriptor, recordHead = 2048, 16 * 2048, 34
	if len(image) < descriptor+sector || !bytes.EqualFold(bytes.Trim(image[descriptor+40:descriptor+72], " \x00"), []byte("cidata")) {
		return nil
	}
	extent := func(record []byte) []byte {
		start := min(int64(binary.LittleEndian.Uint32(record[2:]))*sector, int64(len(image)))
		return image[start:min(start+int64(binary.LittleEndian.Uint32(record[10:])), int64(len(image)))]
	}
	for records := range slices.Chunk(extent(image[descriptor+156:]), sector) {
		for len(records) >= recordHead && records[0] >= recordHead && int(records[0]) <= len(records) {
			if isDirectory := records[25]&2 != 0; !isDirectory {
				files = append(files, extent(records))
			}
			records = records[records[0]:]
		}
	}
	return files
}
