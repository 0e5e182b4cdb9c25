package opennebula

import (
	"context"
	"fmt"
	"net/netip"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// address returns where the server keeps a leaf, or "".
func address(leaf kit.Leaf) string {
	section := leaf.Field.Tag.Get("one")
	if section != "" && leaf.Field.Type.Kind() == reflect.Map {
		return section + "/" + strings.ToUpper(input.Trim(leaf.Slot))
	}
	return section
}

func readOnce(leaf kit.Leaf) bool { return leaf.Field.Tag.Get("once") != "" }

// toServer spells a leaf as the server does.
func toServer(leaf kit.Leaf) string {
	switch v := leaf.Value; {
	case leaf.Field.Tag.Get("as") == "size":
		size, _ := input.ParseSize(v.String())
		return strconv.FormatInt(int64(size/input.MiB), 10)
	case v.Kind() == reflect.Bool && v.Bool():
		return "YES"
	case v.Kind() == reflect.Bool:
		return "NO"
	}
	return fmt.Sprint(leaf.Value.Interface())
}

// fromServer is the reverse of toServer. The value is invalid if the text says nothing that the field can hold.
func fromServer(field kit.Field, text string) reflect.Value {
	var value any = text
	var err error
	switch t := kit.Indirect(field.Type); {
	case text == "":
		return reflect.Value{}
	case field.Tag.Get("as") == "size":
		var size input.Size
		size, err = input.ParseSize(text + "M")
		value = size.String()
	case t.Kind() == reflect.Bool:
		value, err = input.ParseBool(text)
	case t.Kind() == reflect.Int:
		value, err = strconv.Atoi(text)
	case t.Kind() == reflect.Float64:
		value, err = strconv.ParseFloat(text, 64)
	case kit.EnumValues(t) != nil:
		value = strings.ToLower(text)
	}
	if err != nil {
		return reflect.Value{}
	}
	return reflect.ValueOf(value)
}

// checkedSpec is spec for inputs that have passed Validate.
func (args VMArgs) checkedSpec(ctx context.Context) opennebula.Spec {
	return args.spec(ctx, new(input.Problems))
}

// spec translates the inputs for the driver, and reports what the server could not store.
func (args VMArgs) spec(ctx context.Context, problems *input.Problems) opennebula.Spec {
	call := kit.CallOf(ctx)
	spec := opennebula.Spec{
		DefaultName: opennebula.SafeName(call.URN.Name()), Template: kit.Value(args.Template), CloudInit: args.CloudInit != nil,
		Settings: map[string]opennebula.Setting{}, Disks: args.diskSpecs(problems), NICs: args.nicSpecs(call, problems),
		Policy: args.Policy(), Marker: marker(ctx), Stack: string(call.URN.Project()) + "/" + string(call.URN.Stack()),
		Unmanaged: call.Unmanaged(), Unknown: call.Unknown,
	}
	var tags []string
	for key := range args.Tags {
		tags = append(tags, strings.ToUpper(key))
	}
	add := func(address string, setting opennebula.Setting) {
		path := setting.Paths[0]
		if other, taken := spec.Settings[address]; taken {
			problems.Addf(path, "sets %s, as %s does. Keep one of them", address, other.Paths[0])
		}
		problems.Check(path, opennebula.CheckText(setting.Value))
		if strings.HasPrefix(address, opennebula.Context) {
			problems.Check(path, opennebula.CheckContext(address, setting.Value, strings.HasPrefix(path, "cloudInit"), tags))
		}
		if input.Trim(setting.Value) != "" {
			spec.Settings[address] = setting
		}
	}
	leaves := kit.Leaves(args, nil)
	for _, path := range input.SortedKeys(leaves) {
		leaf := leaves[path]
		if address(leaf) == "" {
			continue
		}
		if section, key, _ := strings.Cut(address(leaf), "/"); leaf.Field.Type.Kind() == reflect.Map {
			problems.Check(path, opennebula.CheckKey(section, key))
		}
		add(address(leaf), opennebula.Setting{Value: toServer(leaf), Paths: input.Paths{path}, AtCreation: readOnce(leaf)})
	}
	variables := kit.Value(args.CloudInit).variables(leaves, problems)
	for _, key := range input.SortedKeys(variables) {
		add(opennebula.Context+"/"+key, variables[key])
	}
	kit.Value(args.CloudInit).addOneContext(&spec)
	return spec
}

// variables returns the context variables that cloud-init's OpenNebula data source reads.
func (c VMCloudInit) variables(leaves map[string]kit.Leaf, problems *input.Problems) map[string]opennebula.Setting {
	given := func(fields ...string) (paths input.Paths) {
		for _, field := range fields {
			if _, ok := leaves["cloudInit."+field]; ok {
				paths = append(paths, "cloudInit."+field)
			}
		}
		return paths
	}
	variables := map[string]opennebula.Setting{}
	keys, err := cloudinit.ParseSSHKeys(c.SSHKeys)
	problems.Check("cloudInit.sshKeys", err)
	if len(keys) > 0 {
		variables["SSH_PUBLIC_KEY"] = opennebula.Setting{Value: strings.Join(keys, "\n"), Paths: given("sshKeys")}
	}
	if len(c.DNSServers) > 0 {
		variables["DNS"] = opennebula.Setting{Value: strings.Join(c.DNSServers, " "), Paths: given("dnsServers")}
	}
	seed, err := c.seed()
	problems.Check("cloudInit.password", err)
	document, err := seed.PlainDocument()
	problems.Check("cloudInit.password", err)
	if document != "" {
		paths := given("userData", "vendorData", "user", "password", "upgradePackages")
		earlier, _ := seed.SingleDocument()
		variables["USER_DATA"] = opennebula.Setting{Value: encode(document), Earlier: encode(earlier), Paths: paths, Salted: seed.Password != ""}
		variables["USERDATA_ENCODING"] = opennebula.Setting{Value: "base64", Paths: paths}
	}
	return variables
}

func (c VMCloudInit) validate(problems *input.Problems) {
	problems.Check("cloudInit.userData", cloudinit.CheckUserData(kit.Value(c.UserData)))
	problems.Check("cloudInit.vendorData", cloudinit.CheckUserData(kit.Value(c.VendorData)))
	for _, server := range c.DNSServers {
		if _, err := netip.ParseAddr(server); err != nil {
			problems.Addf("cloudInit.dnsServers", "%q is not an IP address. Give one address per element", server)
		}
	}
	if len(c.SearchDomains) > 0 {
		problems.Addf("cloudInit.searchDomains", "cannot be set per VM on OpenNebula, which generates them. Set SEARCH_DOMAIN on the virtual network")
	}
	if kit.Value(c.NetworkConfig) != "" {
		problems.Addf("cloudInit.networkConfig", "cannot reach the guest: on OpenNebula, cloud-init configures the network from the leases. "+
			"Set nics.eth0.ipv4, or write the files from userData")
	}
	if c.InstanceID != nil {
		problems.Addf("cloudInit.instanceId", "cannot reach the guest: on OpenNebula, cloud-init gives every VM the same one. "+
			"To run the first boot again, use `cloud-init clean` in the guest, or replace the VM")
	}
}

var (
	targetPattern = regexp.MustCompile(`^(vd|sd|hd)[a-z]{1,2}$`)
	slotPattern   = regexp.MustCompile(`^eth(0|[1-9][0-9]?)$`)
)

func (args VMArgs) diskSpecs(problems *input.Problems) map[string]opennebula.DiskSpec {
	specs := map[string]opennebula.DiskSpec{}
	attached := map[string]string{}
	for _, target := range input.SortedKeys(args.Disks) {
		disk := args.Disks[target]
		path := input.JoinPath("disks", target)
		size, _ := input.ParseSize(kit.Value(disk.Size))
		spec := opennebula.DiskSpec{Image: kit.Value(disk.Image), DiskID: kit.Value(disk.DiskID), Size: size}
		switch {
		case !targetPattern.MatchString(target):
			problems.Addf(path, "is not a disk's target. Write vda, vdb and so on for virtio, sda for SCSI or hda for IDE, in lower case")
		case disk.DiskID != nil && (disk.Image != nil || disk.Size != nil):
			problems.Addf(path, "has a diskId, so its size and content belong to that Disk. Drop image and size here")
		case disk.Size != nil && size == 0:
			problems.Addf(path+".size", "must be more than zero. Write a size such as 10G")
		case disk.DiskID != nil && attached[spec.DiskID] != "":
			problems.Addf(path+".diskId", "is attached at %s already. Keep one of them", attached[spec.DiskID])
		}
		specs[target] = spec
		attached[spec.DiskID] = target
	}
	return specs
}

func (args VMArgs) nicSpecs(call *kit.Call, problems *input.Problems) map[string]opennebula.NICSpec {
	specs := map[string]opennebula.NICSpec{}
	for slot, nic := range args.NICs {
		path := input.JoinPath("nics", slot)
		if !slotPattern.MatchString(slot) {
			problems.Addf(path, "is not a NIC's slot. Write eth0, eth1 and so on, in lower case")
		}
		spec := opennebula.NICSpec{Network: kit.Value(nic.Network), IPv4: kit.Value(nic.IPv4), Model: kit.Value(nic.Model)}
		if ip, _ := netip.ParseAddr(spec.IPv4); nic.IPv4 != nil && !ip.Is4() {
			problems.Addf(path+".ipv4", "%q is not an IPv4 address. Write it bare, as 10.0.0.5, since the mask and gateway "+
				"are the network's; or drop it to lease the next free one", spec.IPv4)
		}
		if len(nic.SecurityGroups) > 0 || call.Empty.Covers(path+".securityGroups") {
			spec.SecurityGroups = append([]string{}, nic.SecurityGroups...)
		}
		specs[slot] = spec
	}
	return specs
}

func (args VMArgs) validate(ctx context.Context, problems *input.Problems) {
	spec := args.spec(ctx, problems)
	args.Validate(kit.CallOf(ctx), problems)
	kit.Value(args.CloudInit).validate(problems)
	problems.Check("name", opennebula.CheckName(kit.Value(args.Name)))
	if spec.Policy.WaitFor == lifecycle.ReadyCloudInit {
		problems.Check("waitFor", opennebula.ErrCloudInitUnobservable)
	}
	number := func(address string) int {
		n, _ := strconv.Atoi(spec.Settings[address].Value)
		return n
	}
	if args.Memory != nil && number("MEMORY") == 0 {
		problems.Addf("memory", "must be more than zero. Write a size such as 2G")
	}
	for _, input := range []string{"memory", "vcpu"} {
		if limit := number(strings.ToUpper(input) + "_MAX"); limit > 0 && number(strings.ToUpper(input)) > limit {
			problems.Addf(input, "is above %sMax. Lower it, or raise %[1]sMax and replace the VM", input)
		}
	}
}
