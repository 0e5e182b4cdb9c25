package qemu

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/api"
	"github.com/pulumivirt/pulumi-virt/provider/internal/proxmox/cluster"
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

// Report matches the guest's interfaces to the VM's NICs by MAC, so container bridges and the like never count.
func (a agent) Report(ctx context.Context) (lifecycle.GuestReport, error) {
	var reply struct{ Result json.RawMessage }
	silence, err := a.ask(ctx, "network-get-interfaces", nil, &reply)
	if silence != nil {
		return lifecycle.GuestReport{Silence: silence.Error()}, nil //nolint:nilerr // An agent that does not answer is no error.
	}
	if err != nil {
		return lifecycle.GuestReport{}, err
	}
	var interfaces []struct {
		MAC       string `json:"hardware-address"`
		Addresses []struct {
			Address string `json:"ip-address"`
		} `json:"ip-addresses"`
	}
	if json.Unmarshal(reply.Result, &interfaces) != nil {
		return lifecycle.GuestReport{Silence: fmt.Sprintf("the agent answered %.200s", reply.Result)}, nil //nolint:nilerr // An agent's own error comes as a result.
	}
	report := lifecycle.GuestReport{Addresses: lifecycle.Addresses{}}
	for slot, mac := range a.vm.MACs() {
		for _, face := range interfaces {
			for _, address := range face.Addresses {
				if strings.EqualFold(face.MAC, mac) {
					report.Addresses.Add(slot, address.Address)
				}
			}
		}
	}
	return report, nil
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
		return lifecycle.Seen{}, fmt.Errorf("cloud-init finished with errors in %s: %s. The VM is kept; its "+
			"/var/log/cloud-init-output.log has the details", a, strings.Join(result.V1.Errors, "; "))
	}
	return lifecycle.Done()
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

// reportedAddresses asks the guest once, if it may know more than its config, and never waits for it.
func (j *job) reportedAddresses(ctx context.Context) lifecycle.Addresses {
	c := j.Guest.Live
	static := staticAddresses(c)
	dynamic := slices.ContainsFunc(c.Keys(cluster.IsNIC), func(key string) bool {
		ip := c.Options(ipConfigKey(key))
		return len(static[key]) == 0 || ip["ip"] == "dhcp" || ip["ip6"] == "dhcp" || ip["ip6"] == "auto"
	})
	booting := j.Started && !j.spec.Policy.Waits()
	canAnswer := c.AgentEnabled() && j.Guest.Power == lifecycle.Running && !booting
	if !canAnswer || (!dynamic && !j.spec.Policy.Waits()) {
		return nil
	}
	if j.awaitedAddresses != nil {
		return j.awaitedAddresses
	}
	ctx, cancel := context.WithTimeout(ctx, agentQuestionTimeout)
	defer cancel()
	report, _ := agent{j.driver, j.Guest}.Report(ctx) // Without an answer the addresses keep their values.
	return report.Addresses
}

// recordingAgent is a guest whose last answer the job keeps, so that the outputs have the address that was waited for.
type recordingAgent struct {
	agent
	addresses *lifecycle.Addresses
}

func (a recordingAgent) Report(ctx context.Context) (lifecycle.GuestReport, error) {
	report, err := a.agent.Report(ctx)
	*a.addresses = report.Addresses
	return report, err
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
