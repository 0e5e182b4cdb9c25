package proxmoxsim

import (
	"cmp"
	"crypto/sha512"
	"fmt"
	"maps"
	"net/http"
	"path"
	"regexp"
	"slices"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// catalogue is the node's index of container templates. It has only the newest version of each.
var catalogue = []object{
	{"package": "debian-12-standard", "version": "12.7-1", "template": "debian-12-standard_12.7-1_amd64.tar.zst", "os": "debian-12"},
	{"package": "debian-13-standard", "version": "13.1-2", "template": "debian-13-standard_13.1-2_amd64.tar.zst", "os": "debian-13"},
	{"package": "ubuntu-24.04-standard", "version": "24.04-2", "template": "ubuntu-24.04-standard_24.04-2_amd64.tar.zst", "os": "ubuntu-24.04"},
	{"package": "alpine-3.22-default", "version": "20250617", "template": "alpine-3.22-default_20250617_amd64.tar.xz", "os": "alpine"},
}

const catalogueURL = "http://download.example.com/images/system/"

func addTemplateRoutes() {
	const template = "/storage/{storage} Datastore.AllocateTemplate"
	open("GET NODE/aplinfo", "", "", listCatalogue)
	protected("POST NODE/aplinfo", "", "!storage:storage !template:str<255", downloadFromCatalogue)
	protected("POST STORE/oci-registry-pull", template, "!reference:str filename:str<255", pullImage)
}

func catalogueChecksum(name string) string { return fmt.Sprintf("%x", sha512.Sum512([]byte(name))) }

func listCatalogue(*call) any {
	var rows []object
	for _, entry := range catalogue {
		row, name := maps.Clone(entry), entry["template"].(string)
		row["type"], row["section"], row["architecture"] = "lxc", "system", "amd64"
		row["location"], row["sha512sum"] = catalogueURL+name, catalogueChecksum(name)
		rows = append(rows, row)
	}
	return rows
}

func (r *call) templateStore() *store {
	st := r.cluster.storages.storeOn(r.node, r.args["storage"])
	dieIf(!st.holds("vztmpl"), "storage '%s' does not support templates", st.Name)
	r.volumes().activate(st)
	return st
}

// downloadFromCatalogue stores a template under the catalogue's name. It ends well if the file is there already.
func downloadFromCatalogue(r *call) any {
	r.need("/storage/"+r.args["storage"], "Datastore.AllocateTemplate")
	name := r.args["template"]
	badParamIf(!slices.ContainsFunc(catalogue, func(entry object) bool { return entry["template"] == name }), "template", "no such template")
	vol := r.templateStore().describe("vztmpl/" + name)
	return r.fork("download", name, func(p *proc) {
		p.download(vol, catalogueURL+name, config.Settings{"checksum": catalogueChecksum(name), "checksum-algorithm": "sha512"})
	})
}

var taggedReference = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._:/-]*:\w[\w.-]{0,127}$`)

// pullImage always adds .tar to the name. What it finds for a reference is set with [Cluster.SetDownload].
func pullImage(r *call) any {
	r.notImplementedIf(r.cluster.version < 901)
	r.need("/nodes/"+r.node.Name, "Sys.AccessNetwork")
	reference := r.args["reference"]
	badParamIf(!taggedReference.MatchString(reference), "reference", "value does not match the regex pattern")
	name := unsafeInFileName.ReplaceAllString(path.Base(cmp.Or(r.args["filename"], reference)), "_") + ".tar"
	vol := r.templateStore().describe("vztmpl/" + name)
	dieIf(vol.actual() != nil, "refusing to override existing file '%s'", name)
	return r.fork("ociregistrypull", name, func(p *proc) {
		source := p.cluster.downloads[reference]
		p.sleep(p.cluster.timings.Allocate)
		dieIf(source.Status >= http.StatusBadRequest, "command 'skopeo copy docker://%s oci-archive:%s' failed: exit code 2", reference, vol.path())
		f := source.payload()
		f.guest = cmp.Or(f.guest, &Guest{Entrypoint: "/docker-entrypoint.sh serve", Environment: []string{"PATH=/usr/local/bin:/usr/bin:/bin"}})
		p.volumes().transfer(f.size, p.cluster.timings.DownloadRate, 0, func(Size, time.Duration) {})
		f.store(p, vol, vol.path())
	})
}
