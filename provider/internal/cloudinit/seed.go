// Package cloudinit checks the documents that configure a guest at boot, and
// packs them into a seed: a NoCloud one, or a config drive for Windows.
//
// A seed never rewrites the user's documents. The plain fields travel beside
// them, in the places that cloud-init ranks lower than user data: the host
// name and keys in the meta data, the account in the vendor data, addresses
// and DNS in the network config.
package cloudinit

import (
	"cmp"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
)

// NIC is the addressing of one network interface, which the guest finds by its MAC.
type NIC struct {
	MAC string
	// IPv4 is "", "dhcp" or an address in CIDR form.
	IPv4     string
	Gateway4 string
	// IPv6 is "", "auto", "dhcp" or an address in CIDR form.
	IPv6     string
	Gateway6 string
}

// Seed is everything that a guest is told at boot.
//
// UserData wins over the plain fields, and those win over VendorData. SSHKeys
// add to the keys of either. NetworkConfig takes the place of NICs, DNSServers
// and SearchDomains.
type Seed struct {
	InstanceID string
	Hostname   string
	User       string
	// Password is clear text or a crypt hash. Only a hash reaches the guest.
	Password      string
	SSHKeys       []string
	DNSServers    []string
	SearchDomains []string
	// UpgradePackages is nil to leave the choice to the image.
	UpgradePackages *bool
	// NICs become eth0, eth1 and so on in the guest.
	NICs          []NIC
	UserData      string
	VendorData    string
	NetworkConfig string
	// ConfigDrive lays the seed out as cloudbase-init looks for it by default. That layout has no
	// place for VendorData or NetworkConfig, and holds the password in the clear.
	ConfigDrive bool
	// Fallback is no part of the digest, so a change to it alone calls for no new seed.
	Fallback Fallback
}

// Fallback is what the platform gives a guest where a seed's own fields are empty.
type Fallback struct {
	// DNSServers and SearchDomains apply only beside a static address, since a lease brings its own.
	DNSServers, SearchDomains []string
	Password                  string
}

// NeedsFallbackDNS reports whether the guest would get any of the fallback's DNS settings.
func (s Seed) NeedsFallbackDNS() bool {
	s = s.canonical()
	return slices.ContainsFunc(s.NICs, NIC.static) && (len(s.DNSServers) == 0 || len(s.SearchDomains) == 0)
}

func (s Seed) withFallback() Seed {
	s.Password = cmp.Or(s.Password, s.Fallback.Password)
	if !s.NeedsFallbackDNS() {
		return s
	}
	if len(s.DNSServers) == 0 {
		s.DNSServers = canonicalList(s.Fallback.DNSServers)
	}
	if len(s.SearchDomains) == 0 {
		s.SearchDomains = canonicalList(s.Fallback.SearchDomains)
	}
	return s
}

// digestRounds makes it slower to test a guessed password against a digest than
// against the password hash inside the seed.
const digestRounds = 50_000

// Digest returns 16 hex digits that are the same for seeds of the same meaning. It is made from
// the fields and not from the files, so a release that writes better files replaces no seed.
//
// It names files on servers, so it must never change for a given seed. Empty
// fields are left out, which lets a field be added without renaming any file.
func (s Seed) Digest() string {
	s = s.canonical()
	sum := sha256.New()
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				fmt.Fprintf(sum, "%s:%d:%s\n", name, len(value), value)
			}
		}
	}
	add("instanceId", s.InstanceID)
	add("hostname", s.Hostname)
	add("user", s.User)
	add("password", s.Password)
	add("sshKey", s.SSHKeys...)
	add("dnsServer", s.DNSServers...)
	add("searchDomain", s.SearchDomains...)
	if s.UpgradePackages != nil {
		add("upgradePackages", strconv.FormatBool(*s.UpgradePackages))
	}
	for i, nic := range s.NICs {
		if nic.addressed() {
			add("nic"+strconv.Itoa(i), strings.Join([]string{nic.MAC, nic.IPv4, nic.Gateway4, nic.IPv6, nic.Gateway6}, " "))
		}
	}
	add("userData", s.UserData)
	add("vendorData", s.VendorData)
	add("networkConfig", s.NetworkConfig)
	if s.ConfigDrive {
		add("layout", labelConfigDrive)
	}

	return stretch(string(sum.Sum(nil)))
}

// stretched remembers the results of stretch, since a VM's plan is made anew after each of its steps.
var stretched collections.Table[string, string]

func stretch(sum string) string {
	if digest, ok := stretched.Lookup(sum); ok {
		return digest
	}
	key, err := pbkdf2.Key(sha256.New, sum, []byte("pulumi-virt seed"), digestRounds, sha256.Size)
	if err != nil {
		panic(err) // Only the constant parameters above can be refused.
	}
	digest := hex.EncodeToString(key[:8])
	stretched.Set(sum, digest)
	return digest
}

// canonical returns the one spelling of the seed that both Digest and ISO work from.
func (s Seed) canonical() Seed {
	s.InstanceID = strings.TrimSpace(s.InstanceID)
	s.Hostname = strings.TrimSpace(s.Hostname)
	s.User = strings.TrimSpace(s.User)
	if keys, err := ParseSSHKeys(s.SSHKeys); err == nil {
		s.SSHKeys = slices.Sorted(slices.Values(keys))
	}
	s.DNSServers = canonicalList(s.DNSServers)
	s.SearchDomains = canonicalList(s.SearchDomains)
	s.UserData = CleanText(s.UserData)
	s.VendorData = CleanText(s.VendorData)
	s.NetworkConfig = CleanText(s.NetworkConfig)
	if s.NetworkConfig != "" {
		s.NICs, s.DNSServers, s.SearchDomains = nil, nil, nil
	}

	s.NICs = slices.Clone(s.NICs)
	for i, nic := range s.NICs {
		s.NICs[i] = nic.canonical()
	}
	// Without a network config, guests ask for DHCP on their first interface.
	// DNS settings need one, which then has to say the same.
	if len(s.NICs) > 0 && s.hasDNS() && !slices.ContainsFunc(s.NICs, NIC.addressed) {
		s.NICs[0].IPv4 = dhcp
	}
	return s
}

func (s Seed) hasDNS() bool { return len(s.DNSServers)+len(s.SearchDomains) > 0 }

func (n NIC) addressed() bool { return n.IPv4 != "" || n.IPv6 != "" }

func (n NIC) canonical() NIC {
	if mac, err := net.ParseMAC(strings.TrimSpace(n.MAC)); err == nil {
		n.MAC = mac.String()
	}
	n.IPv4 = canonicalAddress(n.IPv4)
	n.Gateway4 = canonicalAddress(n.Gateway4)
	n.IPv6 = canonicalAddress(n.IPv6)
	n.Gateway6 = canonicalAddress(n.Gateway6)
	return n
}

// canonicalAddress respells an address, a prefix, a domain or a keyword.
func canonicalAddress(s string) string {
	s = strings.ToLower(strings.TrimSpace(s))
	if prefix, err := netip.ParsePrefix(s); err == nil {
		return prefix.String()
	}
	if addr, err := netip.ParseAddr(s); err == nil {
		return addr.String()
	}
	return s
}

// canonicalList keeps the order, since resolvers try the entries in turn.
func canonicalList(entries []string) []string {
	var kept []string
	for _, entry := range entries {
		entry = canonicalAddress(entry)
		if entry != "" && !slices.Contains(kept, entry) {
			kept = append(kept, entry)
		}
	}
	return kept
}
