package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/guest"
)

const (
	// agentCallsPerNode leaves a worker free: a call to a silent agent holds one for 3 s.
	agentCallsPerNode = 2
	// agentQuestionTimeout bounds the one question of a refresh, time in the queue included.
	agentQuestionTimeout = 4 * time.Second
	// agentPatience bounds the wait for an agent that the program does not ask for, and that the guest may lack.
	agentPatience = 2 * time.Minute
	// cloudInitResult is written when cloud-init has finished this boot.
	cloudInitResult = "/run/cloud-init/result.json"
	// cloudInitInstance holds the instance id that cloud-init last booted with.
	cloudInitInstance = "/var/lib/cloud/data/instance-id"
)

// agent asks a VM's agent.
type agent struct {
	driver *Driver
	vm     *cluster.Guest
}

func (a agent) String() string { return a.vm.String() }

// ask makes one call to the agent. If that does not answer, silence says why, and err is nil.
func (a agent) ask(ctx context.Context, call string, query api.Params, out any) (silence, err error) {
	release, err := a.driver.agentCalls.Acquire(ctx, "agent "+a.vm.Node, agentCallsPerNode)
	if err != nil {
		return nil, err
	}
	defer release()
	err = a.driver.cluster.API.Send(ctx, http.MethodGet, a.vm.Path("/agent/"+call), query, out)
	if api.StatusOf(err) == http.StatusInternalServerError && !api.IsNotOnNode(err) && !api.Is(err, api.AgentNotConfigured) {
		return err, nil
	}
	return nil, err
}

// Report lists each NIC, also one that has no address.
func (a agent) Report(ctx context.Context) (lifecycle.GuestReport, error) {
	var reply struct{ Result json.RawMessage }
	silence, err := a.ask(ctx, "network-get-interfaces", nil, &reply)
	if silence != nil {
		return lifecycle.GuestReport{Silence: silence.Error()}, nil //nolint:nilerr // An agent that does not answer is no error.
	}
	if err != nil {
		return lifecycle.GuestReport{}, err
	}
	var interfaces guest.Interfaces
	if json.Unmarshal(reply.Result, &interfaces) != nil {
		return lifecycle.GuestReport{Silence: fmt.Sprintf("the agent answered %.200s", reply.Result)}, nil //nolint:nilerr // An agent's own error comes as a result.
	}
	addresses := interfaces.ByNIC(a.vm.MACs(), staticAddresses(a.vm.Effective()))
	return lifecycle.GuestReport{Addresses: addresses, Interfaces: interfaces.String()}, nil
}

// CloudInit reads cloud-init's result file. Reading a file takes less privilege than running a command.
func (a agent) CloudInit(ctx context.Context) (lifecycle.Seen, error) {
	var reply struct{ Content string }
	silence, err := a.ask(ctx, "file-read", api.Params{"file": cloudInitResult}, &reply)
	if api.Is(silence, api.AgentMayNotRead) {
		return lifecycle.Seen{}, fmt.Errorf("the guest agent of %s may not read %s (%v). Allow guest-file-open, -read and -close "+
			"in the guest, or use another waitFor", a, cloudInitResult, silence) //nolint:errorlint // Its class must not prolong the wait.
	}
	if silence != nil && !api.Is(silence, api.AgentFileMissing) {
		return lifecycle.NotYet("%v", silence)
	}
	var result struct{ V1 *struct{ Errors []string } }
	if err != nil || json.Unmarshal([]byte(reply.Content), &result) != nil || result.V1 == nil {
		return lifecycle.Seen{State: "cloud-init is still at work"}, err
	}
	if len(result.V1.Errors) > 0 {
		return lifecycle.Seen{}, &cloudInitError{a.String(), result.V1.Errors}
	}
	return lifecycle.Done()
}

// cloudInitError is the result of a guest's last boot, which stays until its next.
type cloudInitError struct {
	vm     string
	errors []string
}

func (e *cloudInitError) Error() string {
	return fmt.Sprintf("cloud-init finished with errors in %s: %s. The VM is kept; its /var/log/cloud-init-output.log has the details. "+
		"These are the errors of its last boot: to try again, mend the cause, set a new cloudInit.instanceId, run `pulumi up` and restart the VM",
		e.vm, strings.Join(e.errors, "; "))
}

// staticAddresses returns the addresses that cloud-init is told to set.
func staticAddresses(c cluster.Config) lifecycle.Addresses {
	addresses := lifecycle.Addresses{}
	for _, key := range c.Keys(cluster.IsNIC) {
		ip := c.Options(ipConfigKey(key))
		addresses.Add(key, ip["ip"])
		addresses.Add(key, ip["ip6"])
	}
	return addresses
}

// configuredAddresses is staticAddresses, unless the guest takes its network from a document that we did not write.
func (s *planInput) configuredAddresses() lifecycle.Addresses {
	c := s.Guest.Effective()
	kind := driveOf(c.Volume(cloudInitSlot(c, s.spec, s.record)))
	hasSnippet := kind == driveNative && c.Options("cicustom")["network"] != ""
	if hasSnippet || kind == driveStandalone || s.spec.CloudInit.NetworkConfig != "" {
		return lifecycle.Addresses{}
	}
	return staticAddresses(c)
}

// expectedAddresses returns the configured addresses that the program declares, on NICs whose link is up.
func (s *planInput) expectedAddresses() lifecycle.Addresses {
	expected := lifecycle.Addresses{}
	for slot := range s.configuredAddresses() {
		if s.Guest.Live.Options(slot)["link_down"] != "1" && s.Guest.Live.Has(slot) {
			expected.Add(slot, s.spec.Value(ipConfigKey(slot), "ip"))
			expected.Add(slot, s.spec.Value(ipConfigKey(slot), "ip6"))
		}
	}
	return expected
}

// reportedAddresses asks the guest once, and never waits for it. A NIC is missing if nothing is known of it.
func (j *job) reportedAddresses(ctx context.Context) lifecycle.Addresses {
	booting := j.Started && !j.spec.Policy.Waits()
	if !j.Guest.Live.AgentEnabled() || j.Guest.Power != lifecycle.Running || booting {
		return nil
	}
	addresses := j.awaitedAddresses
	if addresses == nil {
		ctx, cancel := context.WithTimeout(ctx, agentQuestionTimeout)
		defer cancel()
		report, _ := agent{j.driver, j.Guest}.Report(ctx) // Without an answer the addresses keep their values.
		addresses = report.Addresses
	}
	if j.Started {
		// A guest that has just booted may yet set up its NICs.
		maps.DeleteFunc(addresses, func(_ string, ofNIC []string) bool { return len(ofNIC) == 0 })
	}
	return addresses
}

// awaitedAgent is the agent of a VM that a create or update waits for.
type awaitedAgent struct {
	agent
	job *job
}

// Report leaves the answer with the job, so that the outputs have the address that was waited for.
func (a awaitedAgent) Report(ctx context.Context) (lifecycle.GuestReport, error) {
	report, err := a.agent.Report(ctx)
	report.Expected = a.job.expectedAddresses()
	a.job.awaitedAddresses = report.Addresses
	return report, err
}

// CloudInit does not pass on the errors of an instance that the program has since given up.
func (a awaitedAgent) CloudInit(ctx context.Context) (lifecycle.Seen, error) {
	seen, err := a.agent.CloudInit(ctx)
	declared := a.job.spec.CloudInit.InstanceID
	if _, failed := errors.AsType[*cloudInitError](err); !failed || declared == "" {
		return seen, err
	}
	var reply struct{ Content string }
	_, _ = a.ask(ctx, "file-read", api.Params{"file": cloudInitInstance}, &reply) // Without an answer, the errors stand.
	if booted := strings.TrimSpace(reply.Content); booted != "" && booted != declared {
		return seen, fmt.Errorf("%s has not booted with its new seed, and cloud-init failed at its last boot. A cloud-init edit restarts no VM. "+
			"Restart it (`qm reboot %d`), and run `pulumi up` again", a, a.vm.VMID)
	}
	return seen, err
}

// awaitReady waits until the guest is ready as the program defines it.
func (j *job) awaitReady(ctx context.Context) error {
	return lifecycle.WaitReady(ctx, awaitedAgent{agent{j.driver, j.Guest}, j}, j.spec.Policy, j.configuredAddresses())
}

// awaitEarlierStart lets a guest that this run has started for the move of a Disk get ready, since one that boots misses a shutdown.
func (j *job) awaitEarlierStart(ctx context.Context) {
	if !j.driver.holders.restarted.Has(j.Guest.VMID) {
		return
	}
	policy := j.spec.Policy
	if !policy.Waits() && j.Guest.Live.AgentEnabled() {
		policy.WaitFor, policy.WaitTimeout = lifecycle.ReadyAgent, agentPatience
	}
	// The shutdown that follows reports a guest that is really stuck.
	_ = lifecycle.WaitReady(ctx, agent{j.driver, j.Guest}, policy, staticAddresses(j.Guest.Live))
}
