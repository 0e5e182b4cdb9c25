package proxmoxsim

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"mime/multipart"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

// keptFileLimit is the length up to which a file's bytes are kept.
const keptFileLimit = 8 << 20

// Download is what the cluster pretends to find at a URL. A URL that was given none yields
// 350 MiB that hold a 3 GiB disk, and that match any checksum.
type Download struct {
	// Data is the file. Without it, Size is its length and Checksums has its hex digests by
	// algorithm; an algorithm that is left out matches anything.
	Data      []byte            `yaml:"-"`
	Size      Size              `yaml:"size"`
	Checksums map[string]string `yaml:"checksums"`
	// DiskSize is the size of the disk inside an image.
	DiskSize Size `yaml:"diskSize"`
	// Status is the HTTP status of a download that fails, such as 404.
	Status int `yaml:"status"`
	// Reason is the web server's own words for Status, if they are not the usual ones.
	Reason string `yaml:"reason"`
	// Guest is the behaviour of VMs that import the image.
	Guest *Guest `yaml:"guest"`
}

func (d Download) reason() string { return cmp.Or(d.Reason, http.StatusText(d.Status)) }

// payload is a file on its way into a storage.
type payload struct {
	size, diskSize Size
	// head is the whole file, or the start of a large one. It is nil for a pretended file.
	head  []byte
	sums  config.Settings
	guest *Guest
}

var hashes = map[string]func() hash.Hash{
	"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
}

func (f *payload) Write(chunk []byte) (int, error) {
	f.size += Size(len(chunk))
	f.head = append(f.head, chunk[:min(len(chunk), keptFileLimit-len(f.head))]...)
	return len(chunk), nil
}

// receive streams a file in constant memory, hashing it with SHA-256 and the given algorithms.
func receive(from io.Reader, algorithms ...string) (*payload, error) {
	f := &payload{head: []byte{}, sums: config.Settings{}}
	sinks, running := []io.Writer{f}, map[string]hash.Hash{}
	for _, name := range append(algorithms, "sha256") {
		if hashes[name] != nil && running[name] == nil {
			running[name] = hashes[name]()
			sinks = append(sinks, running[name])
		}
	}
	_, err := io.Copy(io.MultiWriter(sinks...), from)
	for name, h := range running {
		f.sums[name] = hex.EncodeToString(h.Sum(nil))
	}
	return f, err
}

// readUpload insists on the server's order of parts, with the file last.
func (r *call) readUpload(body io.Reader, boundary string) (reply, error) {
	malformed := func(text string) (reply, error) { return bareError(http.StatusNotImplemented, text, text), nil }
	parts := multipart.NewReader(body, boundary)
	expected := []string{"content", "checksum-algorithm", "checksum", "filename"}
	for {
		part, err := parts.NextRawPart()
		if errors.Is(err, io.EOF) {
			return malformed("upload failed")
		} else if err != nil {
			return reply{}, err
		}
		at := slices.Index(expected, part.FormName())
		if at < 0 {
			return malformed(fmt.Sprintf("wrong field name '%s' for file upload, expected 'filename'", part.FormName()))
		}
		expected = expected[at+1:]
		if len(expected) == 0 {
			r.params.Set("filename", part.FileName())
			r.upload, err = receive(part, r.params.Get("checksum-algorithm"))
			if err == nil {
				_, err = io.Copy(io.Discard, body)
			}
			return reply{}, err
		}
		value, err := io.ReadAll(io.LimitReader(part, 4096))
		if err != nil {
			return reply{}, err
		}
		r.params.Set(part.FormName(), string(value))
	}
}

var (
	unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9_.-]`)
	fileExtensions   = map[string]*regexp.Regexp{
		"iso":    regexp.MustCompile(`(?i).\.(iso|img)$`),
		"vztmpl": regexp.MustCompile(`(?i).\.tar(\.(gz|xz|zst|bz2))?$`),
		"import": regexp.MustCompile(`.\.(ova|qcow2|raw|vmdk)$`),
	}
)

// destination checks the parameters that uploads and downloads share.
func (api storageAPI) destination() *volume {
	content := api.call.args["content"]
	badParamIf(content == "import" && api.cluster.version < 803, "content", "value 'import' does not have a value in the enumeration 'iso, vztmpl'")
	badParamIf(api.call.args.Has("checksum") && !api.call.args.Has("checksum-algorithm"), "checksum-algorithm", "missing property - 'checksum' requires this property")
	badParamIf(!api.call.args.Has("checksum") && api.call.args.Has("checksum-algorithm"), "checksum", "missing property - 'checksum-algorithm' requires this property")
	st := api.cluster.storages.storeOn(api.call.node, api.call.args["storage"])
	dieIf(!st.traits.Files, "can't upload to storage type '%s', not a file based storage!", st.Type)
	name := unsafeInFileName.ReplaceAllString(path.Base(strings.ReplaceAll(api.call.args["filename"], `\`, "/")), "_")
	fits := fileExtensions[content].MatchString(name)
	badParamIf(content == "import" && (!fits || (api.cluster.version < 804 && path.Ext(name) != ".ova")), "filename", "invalid filename or wrong extension")
	badParamIf(!fits || (path.Ext(name) == ".tar" && api.cluster.version < 901), "filename", "wrong file extension")
	dieIf(!st.holds(content), "storage '%s' does not support '%s' content", st.Name, content)
	api.call.volumes().activate(st)
	return st.describe(content + "/" + name)
}

func checkSum(sums, args config.Settings, suffix string) {
	got, known := sums[args["checksum-algorithm"]]
	dieIf(known && !strings.EqualFold(got, args["checksum"]), "checksum mismatch: got '%s' != expect '%s'%s", got, args["checksum"], suffix)
}

// store puts a file in place, over any that has its name.
func (f *payload) store(p *proc, vol *volume, temporary string) {
	if vol.content == "import" && vol.format == "qcow2" && f.head != nil {
		dieIf(len(f.head) < 32 || !bytes.HasPrefix(f.head, []byte("QFI\xfb")), "qemu-img: Could not open '%s': Image is not in qcow2 format", temporary)
		f.diskSize = cmp.Or(f.diskSize, Size(min(binary.BigEndian.Uint64(f.head[24:]), 1<<60)))
	}
	vol.needSpace(f.size)
	vol.size, vol.sums, vol.guest = f.size, f.sums, f.guest
	if vol.content == "import" {
		vol.diskSize = f.diskSize
	}
	if Size(len(f.head)) == f.size {
		vol.data = f.head
	}
	if old := vol.actual(); old != nil && (old.data == nil || !bytes.HasPrefix(vol.data, old.data)) {
		p.actor.Free(p.describeToReferee(old))
	}
	vol.store.add(vol, p.actor)
}

func (api storageAPI) upload() any {
	dieIf(api.call.upload == nil, "missing temporary file name")
	vol, target := api.destination(), api.call.node
	temporary := fmt.Sprintf("/var/tmp/pveupload-%x", identity.RandomBytes(16))
	api.call.node = api.call.entry
	return api.call.fork("imgcopy", "", func(p *proc) {
		p.log("starting file import from: %s", temporary)
		checkSum(api.call.upload.sums, api.call.args, "")
		p.log("target node: %s", target.Name)
		p.log("target file: %s", vol.path())
		p.log("file size is: %d", api.call.upload.size)
		p.sleep(p.cluster.timings.Allocate)
		p.volumes().transfer(api.call.upload.size, p.cluster.timings.CopyRate, 0, func(Size, time.Duration) {})
		api.call.upload.store(p, vol, temporary)
		p.log("finished file import successfully")
	})
}

func (api storageAPI) needNetworkAccess() {
	if !api.call.can("/", "Sys.Audit") || !api.call.can("/", "Sys.Modify") {
		api.call.need("/nodes/"+api.call.node.Name, "Sys.AccessNetwork")
	}
}

func (d Download) payload() *payload {
	f := &payload{size: cmp.Or(d.Size, 350*MiB), diskSize: cmp.Or(d.DiskSize, 3*GiB), sums: config.Settings(d.Checksums).Clone()}
	if d.Data != nil {
		f, _ = receive(bytes.NewReader(d.Data), sortedKeys(hashes)...)
		f.diskSize = d.DiskSize
	}
	f.guest = d.Guest
	return f
}

func (api storageAPI) download() any {
	api.needNetworkAccess()
	vol, address := api.destination(), api.call.args["url"]
	return api.call.fork("download", path.Base(vol.name), func(p *proc) { p.download(vol, address, api.call.args) })
}

func (p *proc) download(vol *volume, address string, args config.Settings) {
	dieIf(args.Has("compression") && vol.content != "iso", "decompression not supported for %s", vol.content)
	p.log("downloading %s to %s", address, vol.path())
	if old := vol.actual(); old != nil {
		dieIf(!args.Has("checksum"), "refusing to override existing file '%s'", vol.path())
		checkSum(old.checksums(), args, ", aborting")
		p.log("calculating checksum of existing file...OK, got correct file already, no need to download")
		return
	}
	source := p.cluster.downloads[address]
	p.sleep(p.cluster.timings.Allocate)
	if source.Status >= http.StatusBadRequest {
		p.log("ERROR %d: %s.", source.Status, source.reason())
		die("download failed: exit code 8")
	}
	f := source.payload()
	p.volumes().transfer(f.size, p.cluster.timings.DownloadRate, 0, func(done Size, _ time.Duration) {
		p.log("%6dK ........ ........ ........ ........ %d%% %s", done/KiB, 100*done/max(f.size, 1), p.cluster.timings.DownloadRate)
	})
	checkSum(f.sums, args, "")
	if args.Has("compression") {
		// The checksum was that of the compressed bytes, so the file on disk has another.
		f = &payload{size: 2 * f.size}
	} else if args.Has("checksum") {
		f.sums[args["checksum-algorithm"]] = strings.ToLower(args["checksum"])
	}
	f.store(p, vol, vol.path()+".tmp_dwnl")
	p.log("download of '%s' to '%s' finished", address, vol.path())
}

// checksums has a digest for every algorithm, made up where need be, because a missing one would match anything.
func (vol *volume) checksums() config.Settings {
	sums := config.Settings{}
	for name, newHash := range hashes {
		h := newHash()
		h.Write(vol.data)
		if vol.data == nil {
			h.Write([]byte(vol.token))
		}
		sums[name] = cmp.Or(vol.sums[name], hex.EncodeToString(h.Sum(nil)))
	}
	return sums
}

func (api storageAPI) queryURL() any {
	api.needNetworkAccess()
	source := api.cluster.downloads[api.call.args["url"]]
	dieIf(source.Status >= http.StatusBadRequest, "invalid server response: '%d %s'", source.Status, source.reason())
	address, _, _ := strings.Cut(api.call.args["url"], "?")
	return object{"filename": path.Base(address), "mimetype": "application/octet-stream", "size": source.payload().size}
}
