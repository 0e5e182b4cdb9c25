package cloudinit

import (
	"cmp"
	"encoding/base64"
	"io"
	"mime"
	"mime/multipart"
	"net/mail"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// Source is what a guest finds on a drive or a seed.
type Source struct {
	instanceID, userData, vendorData string
	// network is nil if there is no network config.
	network map[string]Addressing
}

// ReadDrive returns what Proxmox's own drive holds. Simulated snippets have no content, so one for the network counts as none.
func ReadDrive(id int, conf config.Settings) *Source {
	source := &Source{instanceID: InstanceID(id, conf), userData: UserData(id, conf)}
	if !config.ParseAs("cicustom", conf["cicustom"]).Has("network") {
		source.network = readNetwork(noCloudNetwork(conf), conf)
	}
	return source
}

// ReadSeed returns what an ISO holds, or nil if the guest would not take it for a seed.
func ReadSeed(image []byte, conf config.Settings) *Source {
	var meta struct {
		InstanceID string `yaml:"instance-id"`
		UUID       string
	}
	label, files := readISO(image)
	// cloudbase-init looks for a NoCloud seed only if it is set up to, which a template says with its citype.
	readsNoCloud := !IsWindows(conf) || conf["citype"] == "nocloud"
	switch label = strings.ToLower(label); {
	case label == "cidata" && readsNoCloud && yaml.Unmarshal([]byte(files["meta-data"]), &meta) == nil:
		return &Source{cmp.Or(meta.InstanceID, "nocloud"), files["user-data"], files["vendor-data"], readNetwork(files["network-config"], conf)}
	case label == "config-2" && yaml.Unmarshal([]byte(files["openstack/latest/meta_data.json"]), &meta) == nil && meta.UUID != "":
		network := readOpenStackNetwork(files["openstack/latest/network_data.json"])
		return &Source{instanceID: meta.UUID, userData: files["openstack/latest/user_data"], network: network}
	}
	return nil
}

// Instance is what cloud-init keeps on a guest's disk between boots.
type Instance struct {
	// ID and UserData are those of the last boot.
	ID, UserData string
	network      map[string]Addressing
	// updatesNetwork is set if the cloud-config of the last boot asked for the network at every boot.
	updatesNetwork bool
}

// Boot returns how the guest sets up its NICs, by MAC address. As in apply_network_config of cloud-init's stages.py,
// a network config applies only to a new instance, unless the cloud-config stored at the boot before says otherwise.
func (i *Instance) Boot(source Source, conf config.Settings) map[string]Addressing {
	if source.instanceID != i.ID || i.updatesNetwork {
		i.network = source.network
		if i.network == nil {
			i.network = fallbackNetwork(conf)
		}
	}
	i.ID, i.UserData = source.instanceID, source.userData
	i.updatesNetwork = !IsWindows(conf) && source.updatesNetwork()
	return i.network
}

// fallbackNetwork is DHCP on the first NIC.
func fallbackNetwork(conf config.Settings) map[string]Addressing {
	network := map[string]Addressing{}
	if nics := conf.KeysOf("net"); len(nics) > 0 {
		network[strings.ToLower(config.ParseAs("net", conf[nics[0]])["macaddr"])] = Addressing{DHCP4: true}
	}
	return network
}

// updatesNetwork lets a later part win over an earlier one, and the user data over the vendor data.
func (s Source) updatesNetwork() (atBoot bool) {
	for _, part := range slices.Concat(partsOf(s.vendorData), partsOf(s.userData)) {
		var document struct {
			Updates struct{ Network struct{ When []string } }
		}
		if strings.HasPrefix(part, "#cloud-config") && yaml.Unmarshal([]byte(part), &document) == nil && document.Updates.Network.When != nil {
			atBoot = slices.Contains(document.Updates.Network.When, "boot")
		}
	}
	return atBoot
}

// partsOf returns the parts of a MIME message, or else the text itself.
func partsOf(text string) (parts []string) {
	message, err := mail.ReadMessage(strings.NewReader(text))
	if err != nil {
		return []string{text}
	}
	_, params, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	if params["boundary"] == "" {
		return []string{text}
	}
	reader := multipart.NewReader(message.Body, params["boundary"])
	for part, err := reader.NextPart(); err == nil; part, err = reader.NextPart() {
		var body io.Reader = part
		if part.Header.Get("Content-Transfer-Encoding") == "base64" {
			body = base64.NewDecoder(base64.StdEncoding, part)
		}
		content, _ := io.ReadAll(body)
		parts = append(parts, string(content))
	}
	return parts
}
