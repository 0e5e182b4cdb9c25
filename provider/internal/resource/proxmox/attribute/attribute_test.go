package attribute_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/attribute"
)

type drive struct {
	Storage *string `pulumi:"storage,optional" pve:".@storage"`
	Discard *bool   `pulumi:"discard,optional" pve:".discard" codec:"discard" default:"ignore"`
}

type nic struct {
	Bridge *string `pulumi:"bridge,optional" pve:".bridge"`
	IPv4   *string `pulumi:"ipv4,optional" pve:"ipconfig#.ip" codec:"ipv4"`
}

type rng struct {
	MaxBytes *int `pulumi:"maxBytes,optional" pve:".max_bytes"`
}

type startup struct {
	Delay *string `pulumi:"delay,optional" pve:"startup.up" codec:"seconds"`
}

// machine has one field for each way to use the tags.
type machine struct {
	Cores    *int              `pulumi:"cores,optional" pve:"cores" default:"1"`
	OnBoot   *bool             `pulumi:"onBoot,optional" pve:"onboot"`
	Memory   *string           `pulumi:"memory,optional" pve:"memory" codec:"mib"`
	Tags     []string          `pulumi:"tags,optional" pve:"tags" codec:"tags"`
	Password *string           `pulumi:"password,optional" pve:"cipassword" provider:"secret"`
	Pool     *string           `pulumi:"pool,optional" pve:"-"`
	Timeout  *string           `pulumi:"timeout,optional" as:"duration"`
	Startup  *startup          `pulumi:"startup,optional"`
	RNG      *rng              `pulumi:"rng,optional" slots:"rng0"`
	Drives   map[string]drive  `pulumi:"drives,optional" slots:"scsi0-1"`
	NICs     map[string]nic    `pulumi:"nics,optional" slots:"net0-1"`
	Extra    map[string]string `pulumi:"extra,optional" pve:"*"`
}

func readable() machine {
	return machine{
		Cores: new(2), OnBoot: new(true), Memory: new("2G"), Tags: []string{"a", "b"},
		Startup: &startup{Delay: new("90s")},
		RNG:     &rng{MaxBytes: new(512)},
		Drives:  map[string]drive{"scsi1": {Storage: new("fast"), Discard: new(true)}},
		NICs:    map[string]nic{"net1": {Bridge: new("vmbr0"), IPv4: new("dhcp")}},
	}
}

func TestEachTaggedInputBecomesASetting(t *testing.T) {
	m := readable()
	m.Pool = new("dev")
	m.Timeout = new("5m")
	m.Extra = map[string]string{"tdf": "1"}
	settings := map[string]string{}
	for _, a := range attribute.All(m, nil) {
		if a.InConfig() {
			setting, err := a.Setting(false)
			require.NoError(t, err, a.Path)
			settings[setting.String()] = setting.Value
		}
	}
	assert.Equal(t, map[string]string{
		"cores": "2", "onboot": "1", "memory": "2048", "tags": "a;b", "startup.up": "90", "rng0.max_bytes": "512",
		"scsi1.@storage": "fast", "scsi1.discard": "on", "net1.bridge": "vmbr0", "ipconfig1.ip": "dhcp", "tdf": "1",
	}, settings)
}

func TestAConfigIsReadBackWithoutSecretsOrOtherFieldsDevices(t *testing.T) {
	config := cluster.Config{
		"cores": "2", "onboot": "1", "memory": "2048", "tags": "a;b", "startup": "up=90", "rng0": "/dev/urandom,max_bytes=512",
		"scsi1": "fast:vm-100-disk-0,discard=on", "net1": "virtio=02:00:00:00:00:01,bridge=vmbr0", "ipconfig1": "ip=dhcp",
		"cipassword": "**********", "scsi0": "none,media=cdrom", "tdf": "1",
	}
	assert.Equal(t, readable(), attribute.Read[machine](config, func(_, key string) bool { return !config.IsCD(key) }))
}

func TestAValueThatTheFieldCannotHoldIsLeftOut(t *testing.T) {
	assert.Zero(t, attribute.Read[machine](cluster.Config{"cores": "many", "onboot": "maybe"}, nil))
}

func TestAValueThatWouldBreakAPropertyStringIsRefused(t *testing.T) {
	for bridge, want := range map[string]string{"a,tag=5": "cannot hold a comma", "a\nb": "single line"} {
		all := attribute.All(machine{NICs: map[string]nic{"net0": {Bridge: &bridge}}}, nil)
		_, err := all["nics.net0.bridge"].Setting(false)
		assert.ErrorContains(t, err, want)
	}
}

func TestAttributesAreComparedByMeaning(t *testing.T) {
	for name, c := range map[string]struct {
		path             string
		declared, stored machine
		tagCase, same    bool
	}{
		"another unit":             {path: "memory", declared: machine{Memory: new("1G")}, stored: machine{Memory: new("1024M")}, same: true},
		"another size":             {path: "memory", declared: machine{Memory: new("1G")}, stored: machine{Memory: new("2G")}},
		"the default":              {path: "cores", declared: machine{Cores: new(1)}, same: true},
		"not the default":          {path: "cores", declared: machine{Cores: new(2)}},
		"tags in any order":        {path: "tags", declared: machine{Tags: []string{"B", "a"}}, stored: machine{Tags: []string{"a", "b"}}, same: true},
		"tags whose case counts":   {path: "tags", declared: machine{Tags: []string{"B"}}, stored: machine{Tags: []string{"b"}}, tagCase: true},
		"only state has it":        {path: "timeout", declared: machine{Timeout: new("1m")}, stored: machine{Timeout: new("60s")}, same: true},
		"only state would have it": {path: "timeout", declared: machine{Timeout: new("1m")}},
	} {
		declared := attribute.All(c.declared, nil)[c.path]
		stored := attribute.All(c.stored, nil)[c.path]
		assert.Equal(t, c.same, declared.SameAs(stored, c.tagCase), name)
	}
}

func TestPathsByKey(t *testing.T) {
	paths := attribute.PathsByKey[machine]()
	assert.Equal(t, input.Paths{"startup.delay"}, paths["startup"])
	assert.Equal(t, input.Paths{"rng.maxBytes"}, paths["rng0"])
	assert.Equal(t, input.Paths{"drives.scsi1.storage", "drives.scsi1.discard"}, paths["scsi1"])
	assert.Equal(t, input.Paths{"nics.net0.ipv4"}, paths["ipconfig0"])
}

func TestSlots(t *testing.T) {
	assert.Equal(t, []string{"ide0", "ide1", "sata0", "sata1", "sata2"}, attribute.Slots("ide0-1 sata0-2"))
	assert.Equal(t, []string{"amd-sev"}, attribute.Slots("amd-sev"))
	assert.Empty(t, attribute.Slots(""))
}
