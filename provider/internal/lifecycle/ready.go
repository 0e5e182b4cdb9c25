package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// Addresses lists a VM's IP addresses by NIC slot.
type Addresses map[string][]string

// Add records an address, with or without a prefix length. It drops those that
// nobody else can reach, such as loopback and link-local ones.
func (a Addresses) Add(slot, address string) {
	ip, err := netip.ParseAddr(address)
	if prefix, prefixErr := netip.ParsePrefix(address); prefixErr == nil {
		ip, err = prefix.Addr(), nil
	}
	if err == nil && ip.IsGlobalUnicast() && !slices.Contains(a[slot], ip.Unmap().String()) {
		a[slot] = append(a[slot], ip.Unmap().String())
	}
}

// Primary returns the VM's address of one family. It is the previous one for as
// long as the VM has that, because other resources hang on it.
func (a Addresses) Primary(ipv6 bool, previous string) string {
	first := ""
	for _, slot := range input.SortSlots(slices.Collect(maps.Keys(a))) {
		for _, address := range a[slot] {
			if ip, err := netip.ParseAddr(address); err != nil || ip.Is6() != ipv6 {
				continue
			}
			if address == previous {
				return previous
			}
			if first == "" {
				first = address
			}
		}
	}
	return first
}

func (a Addresses) all() (addresses []string) {
	for _, slot := range input.SortedKeys(a) {
		addresses = append(addresses, a[slot]...)
	}
	return addresses
}

// GuestReport is what a guest says about itself.
type GuestReport struct {
	// Silence says why the guest did not answer. It is empty if it did.
	Silence   string
	Addresses Addresses
	// Interfaces describes all that the guest listed, also what does not count. It may be empty.
	Interfaces string
	// Expected holds the addresses that the guest has been told to take. A wait for an address is for these.
	Expected Addresses
}

// missing returns an expected address of one family that the guest lacks, or "". The first
// counts always, and another only if its NIC has a different one: a guest may leave a NIC unused.
func (r GuestReport) missing(ipv6 bool) string {
	reported := r.Addresses.all()
	for _, slot := range input.SortSlots(slices.Collect(maps.Keys(r.Expected))) {
		address := Addresses{slot: r.Expected[slot]}.Primary(ipv6, "")
		counts := address == r.Expected.Primary(ipv6, "") || Addresses{slot: r.Addresses[slot]}.Primary(ipv6, "") != ""
		if address != "" && counts && !slices.Contains(reported, address) {
			return address
		}
	}
	return ""
}

func (r GuestReport) hasAddress(family Readiness) (Seen, error) {
	listed := r.Interfaces
	if listed == "" {
		listed = cmp.Or(strings.Join(r.Addresses.all(), ", "), "nothing")
	}
	if address := r.missing(family == ReadyIPv6); address != "" {
		return NotYet("the guest does not have %s, and reports %s. It takes an edited address only at a restart, "+
			"and some guests only as a new cloud-init instance", address, listed)
	}
	if r.Addresses.Primary(family == ReadyIPv6, "") == "" {
		return NotYet("the guest has no %s address yet on a NIC, or on a bridge, bond or VLAN over one. It reports %s", family, listed)
	}
	return Done()
}

// A Guest can be asked whether it is ready.
type Guest interface {
	fmt.Stringer
	// Report asks the guest once. A guest that is silent is no error.
	Report(ctx context.Context) (GuestReport, error)
	// CloudInit asks once whether cloud-init has finished, and fails if it finished with errors.
	CloudInit(ctx context.Context) (Seen, error)
}

const (
	guestPollEvery = 250 * time.Millisecond
	dialTimeout    = 3 * time.Second
)

// WaitReady waits until the guest is ready as the policy defines it. The known
// addresses, such as static ones, let a port be tried without a guest agent.
func WaitReady(ctx context.Context, guest Guest, policy Policy, known Addresses) error {
	if !policy.Waits() {
		return nil
	}
	awaited := Awaited{
		What:    fmt.Sprintf("%s to be ready (waitFor: %s)", guest, policy.WaitFor),
		Timeout: policy.WaitTimeout,
		Every:   guestPollEvery,
		Remedy: "Check that the guest boots, sets up its network and, if it is a VM, runs its guest agent, or raise waitTimeout. " +
			"It is kept, and the next `pulumi up` waits again",
	}
	// The wait has its own limit, which may be longer than what is left of a default deadline.
	defer OffTheClock(ctx)()
	return Wait(ctx, awaited, func(ctx context.Context) (Seen, error) {
		if policy.WaitFor == ReadyCloudInit {
			return guest.CloudInit(ctx)
		}
		if policy.WaitFor == ReadyPort && len(known) > 0 {
			return tryPort(ctx, known, policy.WaitPort)
		}
		report, err := guest.Report(ctx)
		switch {
		case err != nil || report.Silence != "":
			return Seen{State: report.Silence}, err
		case policy.WaitFor == ReadyPort:
			return tryPort(ctx, report.Addresses, policy.WaitPort)
		case policy.WaitFor == ReadyAgent:
			return Done()
		}
		return report.hasAddress(policy.WaitFor)
	})
}

func tryPort(ctx context.Context, addresses Addresses, port int) (Seen, error) {
	state := "the guest has no address yet"
	for _, ipv6 := range []bool{false, true} {
		address := addresses.Primary(ipv6, "")
		if address == "" {
			continue
		}
		conn, err := dialerOf(ctx)(ctx, "tcp", net.JoinHostPort(address, strconv.Itoa(port)))
		if err == nil {
			_ = conn.Close()
			return Done()
		}
		state = err.Error()
	}
	return NotYet("%s", state)
}

// A Dialer opens a connection to a guest.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

type dialerKey struct{}

// WithDialer replaces the network that [ReadyPort] tries, for guests that are simulated.
func WithDialer(ctx context.Context, d Dialer) context.Context {
	return context.WithValue(ctx, dialerKey{}, d)
}

func dialerOf(ctx context.Context) Dialer {
	if d, ok := ctx.Value(dialerKey{}).(Dialer); ok {
		return d
	}
	return (&net.Dialer{Timeout: dialTimeout}).DialContext
}
