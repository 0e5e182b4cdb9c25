package proxmoxsim

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

// containerCreate is a create or a restore that has passed its checks.
type containerCreate struct {
	args config.Settings
	// conf has the options of the request but for the mounts.
	conf, mounts config.Settings
	vm           *vm
	restores     bool
}

const unpackCommand = "lxc-usernsexec -m u:0:100000:65536 -m g:0:100000:65536 -- tar xpf - --zstd --totals --one-file-system -p --sparse " +
	"--numeric-owner --acls --xattrs '--xattrs-include=user.*' '--xattrs-include=security.capability' '--warning=no-file-ignored' " +
	"'--warning=no-xattr-write' -C /var/lib/lxc/%d/rootfs --skip-old-files --anchored --exclude './dev/*'"

// smallestSystem is the room that any template needs.
const smallestSystem = 8 * MiB

func createContainer(r *call) any {
	c := &containerCreate{args: r.args, restores: r.args.On("restore")}
	overwrites := c.restores && r.args.On("force") && r.local(r.vmid) != nil
	c.checkRequest(r, overwrites)
	c.takeOptions(r)

	action := "create"
	if c.restores {
		action = "restore"
	}
	err := try(func() {
		r.lockVMFor(r.vmid, false, 5*time.Second, func() {
			c.vm = r.local(r.vmid)
			if !overwrites {
				c.vm = r.claim(r.vmid, config.Settings{})
			}
			c.vm.checkLock()
			c.vm.conf["lock"] = "create"
		})
	})
	dieIf(err != nil, "unable to %s CT %d - %s", action, r.vmid, err)

	return r.fork(r.taskType(action), r.vmid, func(p *proc) {
		p.lockVM(r.vmid, func() {
			if err := p.volumes().allOrNothing(func(made *[]*volume) { c.run(p, made) }); err != nil {
				delete(p.cluster.vms, r.vmid)
				die("unable to %s CT %d - %s", action, r.vmid, err)
			}
			r.joinPool(r.vmid)
		})
		if r.args.On("start") {
			p.power().forkStart(r.vmid, false)
		}
	})
}

func (c *containerCreate) checkRequest(r *call, overwrites bool) {
	if !c.restores && r.args["unprivileged"] == "0" && r.cluster.version >= 900 {
		r.need("/", "Sys.Modify")
	}
	if overwrites {
		dieIf(r.load(r.vmid).running(), "can't overwrite running container")
		r.load(r.vmid).checkProtection(fmt.Sprintf("unable to restore CT %d", r.vmid))
	} else {
		r.cluster.checkUnused(r.vmid)
	}
	checkSSHKeys(r.args["ssh-public-keys"])
	if pool := r.args["pool"]; pool != "" && r.cluster.pools[pool] == nil {
		panic(&Error{Status: http.StatusForbidden, Message: fmt.Sprintf("Permission check failed (pool '%s' does not exist)", pool)})
	}
	r.needOnVM(r.vmid, r.args["pool"], "VM.Allocate")
}

// takeOptions sorts the request's options, after checking that the caller may set them and use what they name.
func (c *containerCreate) takeOptions(r *call) {
	values := r.containerValues().Without("unprivileged")
	unprivileged := r.args.On("unprivileged") || (!r.args.Has("unprivileged") && !c.restores && r.cluster.version >= 900)
	for _, key := range sortedKeys(values) {
		r.needContainerKey(key, config.Settings{"unprivileged": strconv.Itoa(flag(unprivileged))}, values)
	}
	c.checkArchive(r)

	c.mounts = config.Settings{}
	for _, d := range values.Drives() {
		c.mounts[d.Key] = values[d.Key]
		if storage, _, _ := strings.Cut(d.File(), ":"); !d.IsBind() {
			r.needRoomForMounts(storage)
		}
	}
	dieIf(len(c.mounts) > 0 && !c.mounts.Has("rootfs"), "mount points configured, but 'rootfs' not set - aborting")
	if len(c.mounts) == 0 {
		r.needRoomForMounts(c.storage())
	}

	draft := &vm{id: r.vmid, container: true, conf: config.Settings{}, pending: config.Settings{}, deletes: map[string]bool{}}
	containerUpdate{values: values.Without(append(sortedKeys(c.mounts), values.KeysOf("unused")...)...)}.apply(r.containers(), draft)
	c.conf = draft.conf
	if unprivileged {
		c.conf["unprivileged"] = "1"
	}
}

func (c *containerCreate) storage() string { return cmp.Or(c.args["storage"], "local") }

// checkArchive does not look whether the file exists.
func (c *containerCreate) checkArchive(r *call) {
	content := "vztmpl"
	if c.restores {
		content = "backup"
	}
	named := r.cluster.storages.describeOn(r.node, c.args["ostemplate"])
	dieIf(named == nil, "Only root can pass arbitrary filesystem paths.")
	dieIf(named.content != content, "unable to use volume %s - content type needs to be '%s'", named.id(), content)
	r.needVolume(named)
}

func (r *call) needRoomForMounts(storage string) {
	st := r.cluster.storages.storeOn(r.node, storage)
	badParamIf(!st.holds("rootdir"), "storage", "storage '%s' does not support container directories", storage)
	r.need(st.aclPath(), "Datastore.AllocateSpace")
	r.volumes().activate(st)
}

// run leaves nothing but the lock in the configuration until the archive is unpacked.
func (c *containerCreate) run(p *proc, made *[]*volume) {
	if c.restores {
		c.restore(p, made)
	} else {
		c.unpack(p, made)
	}
	c.conf["hostname"] = cmp.Or(c.conf["hostname"], fmt.Sprint("CT", c.vm.id))
	c.conf["memory"], c.conf["swap"] = cmp.Or(c.conf["memory"], "512"), cmp.Or(c.conf["swap"], "512")
	c.vm.conf = c.conf
}

func (c *containerCreate) provideMounts(p *proc, made *[]*volume) {
	for _, d := range c.mounts.Drives() {
		c.conf[d.Key] = p.containers().provide(c.vm, d, made).String()
	}
}

// unpack writes the configuration, without the lock, before it sets the password and the keys.
func (c *containerCreate) unpack(p *proc, made *[]*volume) {
	v := c.vm
	c.mounts["rootfs"] = cmp.Or(c.mounts["rootfs"], c.storage()+":4")
	c.provideMounts(p, made)
	template := p.volumes().existing(c.args["ostemplate"])
	p.log("extracting archive '%s'", template.path())
	p.volumes().transfer(template.size, p.cluster.timings.CopyRate/4, 0, func(Size, time.Duration) {})
	root := p.cluster.storages.lookUp(p.node, config.ParseDrive("rootfs", c.conf["rootfs"]).File())
	dieIf(root != nil && root.size > 0 && root.size < smallestSystem, "command '"+unpackCommand+"' failed: exit code 2", v.id)
	if root != nil {
		p.actor.Fill(root.judged, template.id())
	}
	v.guest = *cmp.Or(template.guest, &v.guest)
	c.conf["arch"], c.conf["ostype"] = cmp.Or(c.conf["arch"], "amd64"), cmp.Or(c.conf["ostype"], "debian")
	if v.guest.Unmanaged {
		c.conf["ostype"] = "unmanaged"
	}
	if template.format == "tar" && v.guest.Entrypoint != "" {
		c.takeImageConfig(v.guest)
	}

	v.conf = c.conf.Clone()
	referee.SetUnpacking(p.cluster.slotsOf(v), true)
	p.work(p.cluster.timings.Create)
	referee.SetUnpacking(p.cluster.slotsOf(v), false)
	if c.conf["ostype"] != "unmanaged" {
		v.login = Login{Password: c.args["password"], SSHKeys: c.args["ssh-public-keys"]}
	}
	p.containers().warnWithoutNesting(v)
}

// takeImageConfig lets an OCI image override what was sent.
func (c *containerCreate) takeImageConfig(image Guest) {
	c.conf["entrypoint"], c.conf["cmode"], c.conf["lxc"] = image.Entrypoint, "console", "lxc.signal.halt: SIGTERM\n"
	if len(image.Environment) > 0 {
		c.conf["env"] = strings.Join(image.Environment, "\x00")
	}
	for _, key := range c.conf.KeysOf("net") {
		c.conf[key] = printContainerNIC(config.Settings{"host-managed": "1"}.Updated(config.ParseAs("ct-net", c.conf[key])))
	}
}

func (ops containerOps) warnWithoutNesting(v *vm) {
	wanted := !v.guest.NoSystemd && !v.guest.Unmanaged && v.guest.Entrypoint == ""
	if wanted && ops.cluster.version >= 901 && !config.ParseAs("ct-features", v.conf["features"]).On("nesting") {
		ops.proc.warn("Systemd 252 detected. You may need to enable nesting.")
	}
}

// restore makes every volume anew. One that the backup lacks comes back empty.
func (c *containerCreate) restore(p *proc, made *[]*volume) {
	v := c.vm
	p.log("recovering backed-up configuration from '%s'", c.args["ostemplate"])
	a := p.volumes().existing(c.args["ostemplate"]).archive
	dieIf(a.kind != "lxc", "ERROR: archive contains no configuration file")
	p.needBridges(a.conf.Without(c.conf.KeysOf("net")...), "")
	if !c.args.Has("unprivileged") && a.conf.On("unprivileged") {
		c.conf["unprivileged"] = "1"
	}
	if !c.conf.On("unprivileged") && p.cluster.version >= 900 {
		p.need("/", "Sys.Modify")
	}
	if len(c.mounts) == 0 {
		c.takeMountsOf(p, a)
	}
	c.provideMounts(p, made)
	for _, d := range v.conf.Volumes() {
		p.containers().freeIfOwned(v, d)
	}
	v.conf = config.Settings{"lock": "create"}

	for _, d := range c.conf.Drives() {
		if saved, vol := a.disks[d.Key], p.cluster.storages.lookUp(p.node, d.File()); saved != nil && vol != nil {
			p.volumes().transfer(cmp.Or(saved.written, saved.size/8), p.cluster.timings.CopyRate, 0, func(Size, time.Duration) {})
			vol.receive(saved)
		}
	}
	p.work(p.cluster.timings.Create)
	v.guest, v.login, v.firewall = a.guest, a.login, a.firewall.clone()
	c.mergeConfig(p, a.conf)
	if a.conf.On("template") {
		v.conf = c.conf
		p.containers().convertToTemplate(v)
	}
}

func (c *containerCreate) takeMountsOf(p *proc, a *archive) {
	dieIf(!a.conf.Has("rootfs"), "rootfs configuration could not be recovered, please check and specify manually!")
	for _, d := range a.conf.Drives() {
		dieIf(d.IsBind() && p.user != rootUser, "restoring '%s' to %s mount is only possible for root", d.Key, d.MountType())
		if !d.IsBind() {
			gibibytes := float64(parseSize(d.Settings["size"])) / float64(GiB)
			d.Settings = d.Without("size")
			d.Settings["file"] = c.storage() + ":" + strconv.FormatFloat(gibibytes, 'f', -1, 64)
		}
		c.mounts[d.Key] = d.String()
	}
}

// mergeConfig is sanitize_and_merge_config. With unique, a NIC of the backup wins over the one that was sent.
func (c *containerCreate) mergeConfig(p *proc, saved config.Settings) {
	if c.args.On("unique") {
		saved = withNewMACs(saved)
	}
	for key, value := range saved.Without("unprivileged", "template") {
		switch {
		case config.IsMount(key):
		case key == "lxc" && p.user != rootUser:
			p.warn("skipping custom lxc options, restore manually as root:")
		case !c.conf.Has(key), config.Family(key) == "net" && c.args.On("unique"):
			c.conf[key] = value
		}
	}
}
