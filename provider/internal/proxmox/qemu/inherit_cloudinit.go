package qemu

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

var dumpedPassword = regexp.MustCompile(`(?m)^password: (.+)$`)

// withFallback adds what Proxmox's drive would take from the node, and an inherited password, which the config hides.
// The drive's documents have both. Reading those takes only VM.Audit, where the node's DNS settings take Sys.Audit.
func (j *job) withFallback(ctx context.Context, seed cloudinit.Seed) (cloudinit.Seed, error) {
	if seed.NeedsFallbackDNS() {
		text, err := j.dump(ctx, "network")
		if err != nil {
			return seed, err
		}
		seed.Fallback.DNSServers, seed.Fallback.SearchDomains = dumpedDNS(text)
	}
	if seed.Password != "" || !j.Guest.Effective().Has(keyPassword) {
		return seed, nil
	}
	stored, err := j.storedPassword(ctx)
	if err != nil {
		return seed, err
	}
	seed.Fallback.Password = stored
	if stored == "" {
		lifecycle.Warnf(ctx, "the seed lacks the password that %s has inherited, which only a token with VM.Config.Cloudinit may read. "+
			"Set cloudInit.password", j.Guest)
	}
	return seed, nil
}

func (j *job) dump(ctx context.Context, kind string) (text string, err error) {
	err = j.cluster.API.Get(ctx, j.Guest.Path("/cloudinit/dump"), api.Params{"type": kind}, &text)
	return text, err
}

// storedPassword is empty if we may not read it.
func (j *job) storedPassword(ctx context.Context) (string, error) {
	text, err := j.dump(ctx, "user")
	match := dumpedPassword.FindStringSubmatch(text)
	if match == nil || strings.Trim(match[1], "*") == "" {
		return "", err
	}
	return match[1], nil
}

// recognizePassword counts a newly declared password as written if the VM has it, as after an import.
// Writing it again would give it another salt, and the guest another instance id.
func (j *job) recognizePassword(ctx context.Context) error {
	password, declared := j.spec.Setting(keyPassword, "")
	if !declared || !j.spec.Changed.Covers(password.Path) || j.record.Creating || !j.Guest.Effective().Has(keyPassword) {
		return nil
	}
	stored, err := j.storedPassword(ctx)
	if stored != "" && cloudinit.IsStoredAs(password.Value, stored) {
		j.Written[keyPassword] = true
	}
	return err
}

// dumpedDNS reads the network document of either format of the drive: cloud-init's version 1, or Debian's interfaces file.
func dumpedDNS(text string) (servers, domains []string) {
	var document struct {
		Config []struct {
			Type            string
			Address, Search []string
		}
	}
	_ = yaml.Unmarshal([]byte(text), &document) // The other format is no YAML.
	for _, entry := range document.Config {
		if entry.Type == "nameserver" {
			return entry.Address, entry.Search
		}
	}
	for line := range strings.Lines(text) {
		switch key, values, _ := strings.Cut(strings.TrimSpace(line), " "); key {
		case "dns_nameservers":
			servers = strings.Fields(values)
		case "dns_search":
			domains = strings.Fields(values)
		}
	}
	return servers, domains
}

// warnOfSeed tells of what will not reach the guest through a seed that is about to be attached.
func (c *checker) warnOfSeed(ctx context.Context, s insertSeed) {
	p := cloudInitPlanner{c.p}
	if s.seed == nil {
		c.sayOnce(ctx, lifecycle.Infof, p.standaloneCaveats()...)
	} else {
		c.sayOnce(ctx, lifecycle.Warnf, p.seedCaveats(*s.seed)...)
	}
}

// warnOfOverriddenAddresses tells of a new or edited address that a network snippet keeps out of Proxmox's drive.
func (c *checker) warnOfOverriddenAddresses(ctx context.Context) {
	snippet := c.p.want.Options("cicustom")["network"]
	if snippet == "" || c.wantedDrive() != driveNative {
		return
	}
	for _, s := range c.spec.Settings {
		isAddress := strings.HasPrefix(s.Key, "ipconfig") && strings.Contains(s.Value, "/")
		if isAddress && (c.record.Creating || c.spec.Changed.Covers(s.Path)) {
			c.sayOnce(ctx, lifecycle.Warnf, fmt.Sprintf("%s does not reach the guest, because the snippet %s (cicustom) configures its network. "+
				"Drop one of them", s.Path, snippet))
		}
	}
}

func (c *checker) sayOnce(ctx context.Context, say func(context.Context, string, ...any), texts ...string) {
	for _, text := range texts {
		if !slices.Contains(c.seedWarnings, text) {
			c.seedWarnings = append(c.seedWarnings, text)
			say(ctx, "%s", text)
		}
	}
}

// standaloneCaveats are only notes: the content of a standalone seed is not known here, and may well be complete.
func (p cloudInitPlanner) standaloneCaveats() []string {
	notes := p.lostSnippets(CloudInit{})
	if isWindows(p.want) && p.want["citype"] != "nocloud" {
		notes = append(notes, "cloudbase-init reads a CloudInit resource only if it is set up for NoCloud. Otherwise give this VM the inputs themselves")
	}
	return notes
}

// lostSnippets names the inherited snippets that none of the given inputs replaces.
func (p cloudInitPlanner) lostSnippets(given CloudInit) (texts []string) {
	snippets := p.want.Options("cicustom")
	for _, kind := range []struct{ key, input, value string }{
		{"meta", "hostname or instanceId", given.Hostname + given.InstanceID},
		{"network", "networkConfig", given.NetworkConfig},
		{"user", "userData", given.UserData},
		{"vendor", "vendorData", given.VendorData},
	} {
		if snippets[kind.key] != "" && kind.value == "" {
			texts = append(texts, fmt.Sprintf("the snippet %s (cicustom) does not reach the guest: a seed takes the place of Proxmox's drive, "+
				"and the API cannot read snippets. Its content belongs in the seed's %s", snippets[kind.key], kind.input))
		}
	}
	return texts
}

// seedCaveats lists the warnings about a seed of the VM's own.
func (p cloudInitPlanner) seedCaveats(seed cloudinit.Seed) []string {
	warnings := p.lostSnippets(p.spec.CloudInit)
	warnf := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	switch format := p.want["citype"]; {
	case seed.ConfigDrive && cloudinit.IsPasswordHash(seed.Password):
		warnf("cloudInit.password is a hash, which Windows takes for the password itself. Give it in the clear")
	case seed.ConfigDrive && (seed.Password != "" || p.want.Has(keyPassword)):
		warnf("the seed holds the password in the clear, because Windows takes no hash. Whoever can attach an ISO from its storage can read it")
	case !seed.ConfigDrive && format != "nocloud" && (format != "" || isWindows(p.want)):
		warnf("the seed is a NoCloud one, and the VM is set up for another format. If the guest reads NoCloud too, set cloudInit.type: nocloud")
	}
	if reader, fields := p.declaredPartOf(seed).Unread(isWindows(p.want)); len(fields) > 0 {
		warnf("%s does not read cloudInit.%s. Put the setting in userData, or in a form that it reads", reader, strings.Join(fields, ", cloudInit."))
	}
	return warnings
}

// declaredPartOf leaves out what a template gave for the sake of cloud-init, which another reader would not take from Proxmox's drive either.
func (p cloudInitPlanner) declaredPartOf(seed cloudinit.Seed) cloudinit.Seed {
	seed.Hostname = p.spec.CloudInit.Hostname
	seed.User = p.spec.Value("ciuser", "")
	seed.UpgradePackages = p.spec.CloudInit.UpgradePackages
	for key, field := range map[string]*[]string{"sshkeys": &seed.SSHKeys, "nameserver": &seed.DNSServers, "searchdomain": &seed.SearchDomains} {
		if p.spec.Value(key, "") == "" {
			*field = nil
		}
	}
	return seed
}
