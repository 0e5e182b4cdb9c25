package compat

import (
	"cmp"
	"encoding"
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/backup"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/files"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/lxc"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/object"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/qemu"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// records gives the type that each resource stores in its __virt output.
var records = map[string]reflect.Type{
	"virt:proxmox:Vm":        reflect.TypeFor[qemu.Record](),
	"virt:proxmox:Disk":      reflect.TypeFor[qemu.Record](),
	"virt:proxmox:Container": reflect.TypeFor[lxc.Record](),
	"virt:proxmox:Image":     reflect.TypeFor[files.ImageRecord](),
	"virt:proxmox:CloudInit": reflect.TypeFor[files.SeedRecord](),
	"virt:proxmox:BackupJob": reflect.TypeFor[object.Record](),
	"virt:proxmox:Pool":      reflect.TypeFor[object.TextRecord](),
	"virt:proxmox:Snapshot":  reflect.TypeFor[guest.SnapshotRecord](),
	"virt:proxmox:Backup":    reflect.TypeFor[backup.Record](),
	"virt:opennebula:Vm":     reflect.TypeFor[opennebula.Record](),
	"virt:opennebula:Disk":   reflect.TypeFor[opennebula.ImageRecord](),
	"virt:opennebula:Image":  reflect.TypeFor[opennebula.ImageRecord](),
}

// sharedRecords names the resources that store another's record, whose keys the golden file then lists once.
var sharedRecords = map[string]string{
	"virt:proxmox:Disk":     "virt:proxmox:Vm",
	"virt:opennebula:Image": "virt:opennebula:Disk",
}

func init() {
	for _, name := range []string{
		"User", "Group", "Role", "Acl", "ApiToken", "ClusterFirewall", "NodeFirewall", "SecurityGroup", "IpSet", "FirewallAlias",
		"Storage", "SdnZone", "SdnVnet", "PciMapping", "UsbMapping", "DirectoryMapping", "HaRule",
	} {
		records["virt:proxmox:"+name] = reflect.TypeFor[object.Record]()
		sharedRecords["virt:proxmox:"+name] = "virt:proxmox:BackupJob"
	}
}

// storedKeys lists the JSON that a type becomes, as "path kind" for each value in it.
// A Snapshot has the first part of a Vm's record, which is given by the name of that resource.
func storedKeys(path string, typ reflect.Type) (keys []string) {
	pointer := reflect.PointerTo(typ)
	if pointer.Implements(reflect.TypeFor[json.Marshaler]()) || pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return []string{path + " custom"}
	}
	switch typ.Kind() {
	case reflect.Pointer:
		return storedKeys(path, typ.Elem())
	case reflect.Slice:
		return storedKeys(path+"[]", typ.Elem())
	case reflect.Map:
		return storedKeys(path+".*", typ.Elem())
	case reflect.Struct:
		if typ == reflect.TypeFor[guest.Record]() && path == ".vm" {
			return []string{path + " virt:proxmox:Vm"}
		}
		for field := range typ.Fields() {
			keys = append(keys, fieldKeys(path, field)...)
		}
		return keys
	case reflect.Int, reflect.Int64:
		return []string{path + " integer"}
	}
	return []string{path + " " + typ.Kind().String()}
}

func fieldKeys(path string, field reflect.StructField) []string {
	name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	switch {
	case field.Anonymous && name == "":
		return storedKeys(path, field.Type)
	case !field.IsExported() || name == "-":
		return nil
	case slices.Contains(strings.Split(options, ","), "string"):
		return []string{path + "." + name + " quoted"}
	}
	return storedKeys(path+"."+cmp.Or(name, field.Name), field.Type)
}

func TestEveryStoredKeyIsPinned(t *testing.T) {
	var lines []string
	for token, typ := range records {
		if records[sharedRecords[token]] == typ {
			continue
		}
		for _, key := range storedKeys("", typ) {
			lines = append(lines, token+" "+key)
		}
	}
	checkGolden(t, "records.txt", lines)
}

func TestEveryResourceHasItsRecordListed(t *testing.T) {
	text, err := os.ReadFile("../../../schema.json")
	require.NoError(t, err)
	var schema struct {
		Resources map[string]struct{ IsComponent bool }
	}
	require.NoError(t, json.Unmarshal(text, &schema))
	var custom []string
	for token, resource := range schema.Resources {
		if !resource.IsComponent {
			custom = append(custom, token)
		}
	}
	assert.ElementsMatch(t, custom, slices.Collect(maps.Keys(records)))
}

func TestARecordIsStoredInItsEnvelope(t *testing.T) {
	assert.JSONEq(t, `{"version": 1, "record": {"vmid": 100}}`, kit.Remember(qemu.Record{Record: guest.Record{VMID: 100}}).Record)
}

// requireListedRecord fails unless a resource's stored record fits the type that records gives for it.
func requireListedRecord(t *testing.T, token string, stored any) {
	require.IsType(t, "", stored, "the __virt output of a %s", token)
	var envelope struct{ Record json.RawMessage }
	require.NoError(t, json.Unmarshal([]byte(stored.(string)), &envelope))
	decoder := json.NewDecoder(strings.NewReader(string(envelope.Record)))
	decoder.DisallowUnknownFields()
	require.NoError(t, decoder.Decode(reflect.New(records[token]).Interface()), "the record of a %s", token)
}
