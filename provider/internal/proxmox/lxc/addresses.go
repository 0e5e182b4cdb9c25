package lxc

import (
	"context"
	"fmt"
	"maps"
	"net/http"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

// staticAddresses returns the addresses that a container is set up with. Proxmox sets up none inside one whose system it does not know.
func staticAddresses(c cluster.Config) lifecycle.Addresses {
	addresses := lifecycle.Addresses{}
	for _, key := range c.Keys(cluster.IsNIC) {
		if nic := cluster.Config(c.Options(key)); c["ostype"] != unmanagedSystem || nic.IsOn(optionHostManaged) {
			addresses.Add(key, nic["ip"])
			addresses.Add(key, nic["ip6"])
		}
	}
	return addresses
}

// network asks a container's node for its addresses. That takes no agent.
type network struct{ job *job }

func (n network) String() string { return n.job.Guest.String() }

// Report leaves the answer with the job, so that the outputs have the address that was waited for.
func (n network) Report(ctx context.Context) (lifecycle.GuestReport, error) {
	j := n.job
	var interfaces guest.Interfaces
	if err := j.cluster.API.Send(ctx, http.MethodGet, j.Guest.Path("/interfaces"), nil, &interfaces); err != nil {
		return lifecycle.GuestReport{}, err
	}
	if interfaces == nil {
		return lifecycle.GuestReport{Silence: "it has stopped, or the endpoint is another node, which Proxmox VE 8.2 does not ask"}, nil
	}
	live := j.Guest.Live
	j.awaitedAddresses = interfaces.ByNIC(j.Guest.MACs(), staticAddresses(live))
	report := lifecycle.GuestReport{Addresses: j.awaitedAddresses, Interfaces: interfaces.String(), Expected: staticAddresses(live)}
	maps.DeleteFunc(report.Expected, func(slot string, _ []string) bool { return live.Options(slot)["link_down"] == "1" })
	return report, nil
}

// CloudInit is never asked, since a container's inputs cannot wait for it.
func (n network) CloudInit(context.Context) (lifecycle.Seen, error) {
	return lifecycle.Seen{}, fmt.Errorf("%s has no cloud-init that Proxmox could ask", n)
}

// awaitReady waits until the container is ready as the program defines it.
func (j *job) awaitReady(ctx context.Context) error {
	return lifecycle.WaitReady(ctx, network{j}, j.spec.Policy, staticAddresses(j.Guest.Live))
}

// reportedAddresses asks once, and never waits. A NIC is missing if nothing is known of it.
func (j *job) reportedAddresses(ctx context.Context) lifecycle.Addresses {
	if !j.Guest.IsRunning() || (j.Started && !j.spec.Policy.Waits()) {
		return nil
	}
	if j.awaitedAddresses == nil {
		_, _ = network{j}.Report(ctx) // Without an answer the addresses keep their values.
	}
	// A container that has just booted may yet set up its NICs, and so may one whose NIC we have just changed.
	maps.DeleteFunc(j.awaitedAddresses, func(slot string, ofNIC []string) bool { return len(ofNIC) == 0 && (j.Started || j.Written[slot]) })
	return j.awaitedAddresses
}

// SharedWith implements [guest.Comparer].
func (s *Spec) SharedWith(other *cluster.Guest, inherited cluster.Config) (path, value string) {
	return s.SharedAddress(other, inherited, staticAddresses(other.Live))
}

// FilesOf implements [guest.Comparer]. A container has no files outside its volumes.
func (*Spec) FilesOf(*cluster.Guest) string { return "" }
