package opennebulasim

import (
	"fmt"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmldoc"
)

// systemAPI answers the calls about the installation: its zone, cluster and configuration.
type systemAPI struct {
	cloud *Cloud
}

// zoneXML is the same in every cloud, as it is after a real installation.
func (api *systemAPI) zoneXML() string {
	return xmldoc.Element("ZONE", xmldoc.Fields("ID", 0, "NAME", "OpenNebula"), pick(api.cloud.version >= 602, xmldoc.Fields("STATE", 0), ""),
		tmpl.Vector{"ENDPOINT": "http://localhost:2633/RPC2"}.XML("TEMPLATE"), xmldoc.Element("SERVER_POOL"))
}

func (api *systemAPI) zoneInfo(a args) (any, *Error) {
	return api.zoneXML(), pick(a.int(0) == 0, nil, missing("zone", a.int(0)))
}

func (api *systemAPI) zonePool(args) (any, *Error) {
	return xmldoc.Element("ZONE_POOL", api.zoneXML()), nil
}

func (api *systemAPI) clusterPool(args) (any, *Error) {
	cluster := xmldoc.Element("CLUSTER", xmldoc.Fields("ID", 0, "NAME", "default"), xmldoc.IDList("HOSTS", sortedKeys(api.cloud.hosts)...),
		xmldoc.IDList("DATASTORES", sortedKeys(api.cloud.datastores)...), xmldoc.IDList("VNETS", sortedKeys(api.cloud.networks)...),
		tmpl.Vector{"RESERVED_CPU": "", "RESERVED_MEM": ""}.XML("TEMPLATE"))
	return xmldoc.Element("CLUSTER_POOL", pick(api.cloud.cause.user.isAdmin(), cluster, "")), nil
}

func (api *systemAPI) systemConfig(args) (any, *Error) {
	var t tmpl.Template
	for key, value := range (tmpl.Vector{
		"DEFAULT_CDROM_DEVICE_PREFIX": "hd", "DEFAULT_DEVICE_PREFIX": "sd", "DEFAULT_IMAGE_TYPE": "OS", "DEFAULT_UMASK": "177",
		"MAC_PREFIX": "02:00", "MAX_CONN": fmt.Sprint(maxConnections), "ONEGATE_ENDPOINT": oneGateEndpoint, "PORT": "2633",
		"VM_ENCRYPTED_ATTR": "CONTEXT/PASSWORD", "ONE_KEY": pick(api.cloud.cause.user.isAdmin(), api.cloud.secret, "***"),
	}) {
		t.Set(key, value)
	}
	t.Add("DB", tmpl.Vector{"BACKEND": "sqlite"})
	t.Add("FEDERATION", tmpl.Vector{"MASTER_ONED": "", "MODE": "STANDALONE", "SERVER_ID": "-1", "ZONE_ID": "0"})
	kvm := tmpl.Vector{"NAME": "kvm", "TYPE": "kvm"}
	kvm.Fill(tmpl.Vector{"LIVE_RESIZE": pick(api.cloud.version >= 600, "yes", "")})
	t.Add("VM_MAD", kvm)
	for _, name := range sortedKeys(transferDrivers) {
		d := transferDrivers[name]
		t.Add("TM_MAD_CONF", tmpl.Vector{
			"NAME": name, "LN_TARGET": d.linkTarget, "CLONE_TARGET": d.cloneTarget, "DS_MIGRATE": pick(d.migrates, "YES", "NO"),
		})
	}
	for _, name := range sortedKeys(restricted) {
		for _, key := range restricted[name] {
			t = append(t, tmpl.Attribute{Name: "VM_RESTRICTED_ATTR", Value: strings.TrimSuffix(name+"/"+key, "/")})
		}
	}
	return t.XML("OPENNEBULA_CONFIGURATION"), nil
}
