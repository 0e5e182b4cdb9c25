package proxmoxsim

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/identity"
)

func addStorageConfigRoutes() {
	const (
		allocate = "/storage Datastore.Allocate"
		options  = ` content:str nodes:str disable:bool shared:bool prune-backups:prune-backups max-protected-backups:int[-1..] bwlimit:str
			preallocation:(off|metadata|falloc|full) is_mountpoint:str snapshot-as-volume-chain@9.0:bool server:str options:str subdir:str
			username:str password:str domain:str smbversion:str saferemove:bool pool:str sparse:bool blocksize:str mountpoint:str monhost:str
			namespace:str krbd:bool keyring:str fs-name:configid port:int[1..65535] fingerprint:str encryption-key:str`
		fixed = " path:absolute-path export:str share:str vgname:str thinpool:str portal:str target:str datastore:str"
	)
	protected("POST /storage", allocate, "!storage:storage !type:("+strings.Join(sortedKeys(storageOptions), "|")+")"+fixed+options, createStorage)
	protected("PUT /storage/{storage}", allocate, "delete:str digest:str<64"+options, updateStorage)
	protected("DELETE /storage/{storage}", allocate, "", deleteStorage)
}

const fileOptions = " prune-backups max-protected-backups preallocation =snapshot-as-volume-chain"

// storageOptions has the options of each type, after its plugin. One with a ! is required and fixed, and one with a = only fixed.
var storageOptions = config.Settings{
	"dir":     "!path shared is_mountpoint" + fileOptions,
	"btrfs":   "!path shared is_mountpoint prune-backups max-protected-backups preallocation",
	"nfs":     "!server !export =path options" + fileOptions,
	"cifs":    "!server !share =path subdir username password domain smbversion options" + fileOptions,
	"lvm":     "!vgname shared saferemove snapshot-as-volume-chain",
	"lvmthin": "!vgname !thinpool",
	"zfspool": "!pool sparse blocksize mountpoint",
	"rbd":     "pool namespace monhost username keyring krbd",
	"cephfs":  "=path monhost subdir username keyring fs-name prune-backups max-protected-backups",
	"iscsi":   "!portal !target",
	"pbs":     "!server !datastore namespace port username password fingerprint encryption-key prune-backups max-protected-backups",
}

// optionsOf returns the mark of each option of a type.
func optionsOf(kind string) config.Settings {
	marks := config.Settings{}
	for option := range strings.FieldsSeq("content nodes disable bwlimit " + storageOptions[kind]) {
		name := strings.TrimLeft(option, "!=")
		marks[name] = strings.TrimSuffix(option, name)
	}
	return marks
}

// specConfig returns the entry of a storage that a spec describes. It makes up the required options.
func (s *storage) specConfig() config.Settings {
	conf := config.Settings{"type": s.Type, "content": strings.Join(s.Content, ","), "prune-backups": s.PruneBackups, "nodes": strings.Join(s.Nodes, ",")}
	madeUp := config.Settings{
		"server": s.Name + ".example.com", "export": "/" + s.Name, "share": s.Name, "vgname": "pve", "thinpool": "data",
		"pool": s.Name, "portal": s.Name + ".example.com", "target": "iqn.2026-01.com.example:" + s.Name, "datastore": s.Name,
	}
	for name, mark := range optionsOf(s.Type) {
		if mark == "!" {
			conf[name] = madeUp[name]
		}
	}
	for name, isSet := range map[string]bool{"shared": s.Shared, "sparse": s.Sparse, "snapshot-as-volume-chain": s.SnapshotAsVolumeChain} {
		if isSet {
			conf[name] = "1"
		}
	}
	if s.traits.Files {
		conf["path"] = s.Path
	}
	if s.MaxProtectedBackups != nil {
		conf["max-protected-backups"] = fmt.Sprint(*s.MaxProtectedBackups)
	}
	return conf.Without(slices.DeleteFunc(sortedKeys(conf), func(key string) bool { return conf[key] != "" })...)
}

// place says where a storage's data is.
func (s *storage) place() string {
	place := []string{s.Name, s.Type}
	for _, key := range []string{"path", "server", "export", "share", "vgname", "thinpool", "pool", "namespace", "target", "datastore"} {
		place = append(place, s.conf[key])
	}
	return strings.Join(place, " ")
}

func (set *storageSet) digest() string {
	var all []config.Settings
	for _, s := range set.all {
		all = append(all, s.conf)
	}
	return config.DigestOf(all)
}

func (set *storageSet) configRow(s *storage) object {
	row := s.conf.WithDigest(set.digest(), "shared", "disable", "sparse", "krbd", "saferemove", "port", "snapshot-as-volume-chain", "max-protected-backups")
	row["storage"] = s.Name
	return row
}

// configure makes a storage what an entry says. Content that its type cannot hold is dropped without a word.
func (set *storageSet) configure(s *storage, conf config.Settings) {
	spec := s.StorageSpec
	spec.Sparse, spec.SnapshotAsVolumeChain = conf.On("sparse"), conf.On("snapshot-as-volume-chain")
	traits := set.traitsOf(spec)
	allowed := traits.Content()
	defaults := config.Settings{"dir": "images,rootdir", "btrfs": "images,rootdir", "lvmthin": "images,rootdir", "zfspool": "images,rootdir"}
	spec.Content = slices.DeleteFunc(config.SplitList(cmp.Or(conf["content"], defaults[spec.Type], allowed[0])), func(content string) bool {
		return !slices.Contains(allowed, content) || (content == "import" && set.cluster.version < 803)
	})
	dieIf(len(spec.Content) == 0 && !slices.Contains([]string{"dir", "iscsi", "pbs"}, spec.Type), "storage does not support content type 'none'")
	conf["content"] = cmp.Or(strings.Join(spec.Content, ","), "none")
	if traits.Files {
		conf["path"] = strings.TrimSuffix(cmp.Or(conf["path"], "/mnt/pve/"+s.Name), "/")
	}
	if traits.AlwaysShared {
		conf["shared"] = "1"
	}
	if conf["nodes"] == "" || s.Name == "local" {
		delete(conf, "nodes")
	}
	if !conf.On("disable") {
		delete(conf, "disable")
	}
	spec.Path, spec.Shared, spec.Nodes = cmp.Or(conf["path"], spec.Path), conf.On("shared"), config.SplitList(conf["nodes"])
	spec.PruneBackups, spec.MaxProtectedBackups = conf["prune-backups"], nil
	if conf.Has("max-protected-backups") {
		spec.MaxProtectedBackups = new(conf.Number("max-protected-backups", 0))
	}
	s.StorageSpec, s.traits, s.conf = spec, traits, conf.Without("password", "keyring")
	set.attach(s)
}

func (r *call) checkContent() {
	known := strings.Fields("images rootdir iso import vztmpl snippets backup none")
	for _, content := range config.SplitList(r.args["content"]) {
		badParamIf(!slices.Contains(known, content), "content", "invalid format - invalid content type '%s'\n", content)
	}
}

// takeSecrets keeps the secrets of a call, and returns the reply. An encryption key is in that once, and shows as its fingerprint later.
func (s *storage) takeSecrets(args config.Settings) object {
	reply := object{"storage": s.Name, "type": s.Type}
	s.secrets = s.secrets.Without(config.SplitList(args["delete"])...)
	for _, name := range []string{"password", "keyring", "encryption-key"} {
		if args.Has(name) {
			s.secrets[name] = args[name]
		}
	}
	if args["encryption-key"] == "autogen" {
		data := []byte(rand.Text())
		s.secrets["encryption-key"] = fmt.Sprintf(`{"kdf":null,"data":%q,"fingerprint":%q}`,
			base64.StdEncoding.EncodeToString(data), strings.ToLower(identity.Fingerprint(data)))
	}
	if args.Has("encryption-key") {
		var key struct{ Fingerprint string }
		_ = json.Unmarshal([]byte(s.secrets["encryption-key"]), &key) // checkKey has seen it parse.
		s.conf["encryption-key"], reply["config"] = cmp.Or(key.Fingerprint, "1"), object{"encryption-key": s.secrets["encryption-key"]}
	}
	return reply
}

func checkKey(text string) {
	var key struct{ Data *string }
	isKey := text == "" || text == "autogen" || (json.Unmarshal([]byte(text), &key) == nil && key.Data != nil)
	dieIf(!isKey, "Value does not seems like a valid, JSON formatted encryption key!")
}

// checkActivation stands for the attempt to use a new storage. A server in the domain .invalid is down, and only /mnt has mount points.
func checkActivation(name string, conf config.Settings) {
	if conf.On("disable") {
		return
	}
	dieIf(strings.HasSuffix(conf["server"], ".invalid"), "storage '%s' is not online", name)
	isUnmounted := cmp.Or(conf["is_mountpoint"], "0") != "0" && conf["is_mountpoint"] != "no" && !strings.HasPrefix(conf["path"], "/mnt/")
	dieIf(isUnmounted, "unable to activate storage '%s' - directory is expected to be a mount point but is not mounted: '%s'", name, conf["path"])
}

func createStorage(r *call) (reply any) {
	set, name, conf := &r.cluster.storages, r.args["storage"], r.args.Without("storage")
	r.checkContent()
	options := optionsOf(conf["type"])
	for _, key := range sortedKeys(options) {
		dieIf(options[key] == "!" && !conf.Has(key), "missing value for required option '%s'", key)
	}
	for _, key := range sortedKeys(conf.Without("type")) {
		dieIf(!options.Has(key), "unexpected property '%s'", key)
	}
	r.changeFile(storageFile, "create storage failed", func() {
		dieIf(set.find(name) != nil, "storage ID '%s' already defined", name)
		checkKey(conf["encryption-key"])
		checkActivation(name, conf)
		s := &storage{StorageSpec: StorageSpec{Name: name, Type: conf["type"], Capacity: 64 * TiB}}
		set.configure(s, conf)
		set.all = append(set.all, s)
		reply = s.takeSecrets(r.args)
	})
	return reply
}

func updateStorage(r *call) (reply any) {
	set := &r.cluster.storages
	r.checkContent()
	r.changeFile(storageFile, "update storage failed", func() {
		checkDigest(r.args["digest"], set.digest())
		s := set.get(r.args["storage"])
		options := optionsOf(s.Type)
		for _, key := range sortedKeys(r.args.Without("storage", "delete", "digest")) {
			dieIf(!options.Has(key), "unexpected property '%s'", key)
			dieIf(options[key] != "", "can't change value of fixed parameter '%s'", key)
		}
		for _, key := range config.SplitList(r.args["delete"]) {
			dieIf(!options.Has(key), "no such option '%s'", key)
			dieIf(options[key] != "", "unable to delete required option '%s'", key)
		}
		checkKey(r.args["encryption-key"])
		wasActive := len(s.stores) > 0
		set.configure(s, s.conf.Updated(r.args.Without("storage")))
		for _, st := range s.stores {
			st.state.Inactive = st.state.Inactive || (!wasActive && try(func() { checkActivation(s.Name, s.conf) }) != nil)
		}
		reply = s.takeSecrets(r.args)
	})
	return reply
}

// deleteStorage asks nobody whether the storage is in use. Its data stays, and its keys go. The storage local comes back by itself.
func deleteStorage(r *call) any {
	set := &r.cluster.storages
	return r.changeFile(storageFile, "delete storage failed", func() {
		s := set.get(r.args["storage"])
		delete(r.cluster.access.acl, s.aclPath())
		for _, pool := range r.cluster.pools {
			delete(pool.members, s.aclPath())
		}
		if s.Name != "local" {
			set.all = slices.DeleteFunc(set.all, func(other *storage) bool { return other == s })
		}
	})
}

// StorageSecret returns the password, keyring or encryption-key that the cluster has for a storage, or "".
func (c *Cluster) StorageSecret(storage, name string) (secret string) {
	_ = c.stage(func(*proc) { secret = c.storages.get(storage).secrets[name] })
	return secret
}
