package opennebulasim

import (
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
)

// documents returns a reply of each kind, by the name of the schema that describes it.
func documents(t *testing.T, version string) (docs map[string]string) {
	inWorld(t, Options{Version: version}, func(w world) {
		id := w.running("")
		docs = map[string]string{
			"vm_pool": w.read("vmpool.info", -2, -1, -1, -1), "vm_pool_extended": w.read("vmpool.infoextended", -2, -1, -1, -1),
			"vm": w.read("vm.info", id), "config": w.read("system.config"),
		}
		for name, schema := range map[string]string{"image": "image", "template": "vmtemplate", "vn": "vnet", "secgroup": "security_group"} {
			docs[schema], docs[schema+"_pool"] = w.read(name+".info", 0), w.read(name+"pool.info", -2, -1, -1)
		}
		for _, name := range []string{"datastore", "host", "user", "group", "zone"} {
			docs[name], docs[name+"_pool"] = w.read(name+".info", 0), w.read(name+"pool.info")
		}
		docs["cluster_pool"] = w.read("clusterpool.info")
	})
	return docs
}

func TestEveryDocumentIsWellFormed(t *testing.T) {
	for _, version := range []string{"5.12", "6.4", "7.4"} {
		for name, doc := range documents(t, version) {
			var root tmpl.XMLNode
			require.NoError(t, xml.Unmarshal([]byte(doc), &root), name)
			require.NotEmpty(t, root.Children, name)
		}
	}
}

// VMs are left out: the recordings cover them, and the schema refuses what a guest's agent reports.
func TestDocumentsFitOpenNebulasSchemas(t *testing.T) {
	const schemas, xmllint = "../../../../shared/opennebula/xsd", "../../../.cache/bin/xmllint"
	for _, path := range []string{schemas, xmllint} {
		if _, err := os.Stat(path); err != nil {
			t.Skip(path + " is absent")
		}
	}
	docs := documents(t, "7.4")
	for _, kind := range []string{"image", "vmtemplate", "vnet", "security_group", "datastore", "host"} {
		for _, name := range []string{kind, kind + "_pool"} {
			check := exec.CommandContext(t.Context(), xmllint, "--nonet", "--noout", "--schema", filepath.Join(schemas, name+".xsd"), "-")
			check.Stdin = strings.NewReader(strings.Replace(docs[name], ">", ` xmlns="http://opennebula.org/XMLSchema">`, 1))
			output, err := check.CombinedOutput()
			require.NoError(t, err, "%s: %s", name, output)
		}
	}
}
