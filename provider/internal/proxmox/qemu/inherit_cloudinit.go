package qemu

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
)

var dumpedPassword = regexp.MustCompile(`(?m)^password: (.+)$`)

// withFallback adds what Proxmox's drive would take from the node, and an inherited password, which the config hides.
// The drive's documents have both. Reading those takes only VM.Audit, where the node's DNS settings take Sys.Audit.
func (j *job) withFallback(ctx context.Context, seed cloudinit.Seed) (cloudinit.Seed, error) {
	dump := func(kind string) (text string, err error) {
		err = j.cluster.API.Get(ctx, j.Guest.Path("/cloudinit/dump"), api.Params{"type": kind}, &text)
		return text, err
	}
	if seed.NeedsFallbackDNS() {
		text, err := dump("network")
		if err != nil {
			return seed, err
		}
		seed.Fallback.DNSServers, seed.Fallback.SearchDomains = dumpedDNS(text)
	}
	if seed.Password != "" || !j.Guest.Effective().Has(keyPassword) {
		return seed, nil
	}
	text, err := dump("user")
	if err != nil {
		return seed, err
	}
	if match := dumpedPassword.FindStringSubmatch(text); match != nil && strings.Trim(match[1], "*") != "" {
		seed.Fallback.Password = match[1]
	} else {
		lifecycle.Warnf(ctx, "the seed lacks the password that %s has inherited, which only a token with VM.Config.Cloudinit may read. "+
			"Set cloudInit.password", j.Guest)
	}
	return seed, nil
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
	for _, warning := range (cloudInitPlanner{c.p}).seedCaveats(s.seed) {
		if !slices.Contains(c.seedWarnings, warning) {
			c.seedWarnings = append(c.seedWarnings, warning)
			lifecycle.Warnf(ctx, "%s", warning)
		}
	}
}

// seedCaveats lists those warnings. The seed is nil if it is a standalone one.
func (p cloudInitPlanner) seedCaveats(seed *cloudinit.Seed) (warnings []string) {
	warnf := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	snippets := p.want.Options("cicustom")
	inputs := map[string]string{"user": "userData", "vendor": "vendorData", "network": "networkConfig", "meta": "hostname and instanceId"}
	for _, kind := range input.SortedKeys(snippets) {
		isReplaced := seed != nil && map[string]string{"user": seed.UserData, "vendor": seed.VendorData, "network": seed.NetworkConfig}[kind] != ""
		if !isReplaced {
			warnf("the snippet %s (cicustom) does not reach the guest: a seed takes the place of Proxmox's drive, and the API cannot read snippets. "+
				"Put its content in the seed's %s", snippets[kind], inputs[kind])
		}
	}
	if seed == nil {
		return warnings
	}
	switch format := p.want["citype"]; {
	case seed.ConfigDrive && cloudinit.IsPasswordHash(seed.Password):
		warnf("cloudInit.password is a hash, which Windows takes for the password itself. Give it in the clear")
	case seed.ConfigDrive && (seed.Password != "" || p.want.Has(keyPassword)):
		warnf("the seed holds the password in the clear, because Windows takes no hash. Whoever can attach an ISO from its storage can read it")
	case !seed.ConfigDrive && format != "nocloud" && (format != "" || isWindows(p.want)):
		warnf("the seed is a NoCloud one, and the VM is set up for another format. If the guest reads NoCloud too, set cloudInit.type: nocloud")
	}
	if reader, fields := p.declaredPartOf(*seed).Unread(isWindows(p.want)); len(fields) > 0 {
		warnf("%s does not read cloudInit.%s. Put the setting in userData, or in a form that it reads", reader, strings.Join(fields, ", cloudInit."))
	}
	return warnings
}

// declaredPartOf leaves out what a template gave for the sake of cloud-init, which another reader would not take from Proxmox's drive either.
func (p cloudInitPlanner) declaredPartOf(seed cloudinit.Seed) cloudinit.Seed {
	seed.Hostname = p.spec.CloudInit.Hostname
	seed.User = p.spec.Value("ciuser", "")
	if p.spec.Value("sshkeys", "") == "" {
		seed.SSHKeys = nil
	}
	return seed
}
