package proxmoxsim_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestRecordedAccessStorageAndSDNExchangesReplay(t *testing.T) {
	for _, pattern := range []string{"access-*", "storage-config", "sdn-*"} {
		replayAll(t, "recorded-9.2/"+pattern+".jsonl", "9.2", configurationCluster, configurationScripts)
	}
}

func configurationCluster(name string) *proxmoxsim.Spec {
	spec := recordedCluster92(name)
	spec.Users, spec.Pools = spec.Users[len(spec.Users)-1:], nil
	spec.Volumes = append(spec.Volumes, proxmoxsim.VolumeSpec{ID: "local:import/acpi.raw", Size: proxmoxsim.MiB})
	return spec
}

const (
	otherSetUp   = "it lists the storages or interfaces that the recorded cluster was set up with"
	notSimulated = "the provider does not use this endpoint, and the simulator lacks it"
)

var configurationScripts = map[string]script{
	"access-users":      {follows: []string{"access-groups-roles"}},
	"access-tokens-acl": {follows: []string{"access-groups-roles", "access-users"}, before: map[int]staging{9: useNewToken, 52: useNewToken}},
	"storage-config":    {skip: map[int]string{4: otherSetUp, 61: otherSetUp, 87: otherSetUp}},
	"sdn-pending-apply": {skip: map[int]string{54: otherSetUp, 65: notSimulated, 83: notSimulated, 87: notSimulated}},
}

func useNewToken(r *replay, _ *exchange) { r.tokens["ann"] = r.newToken }

// isConfiguration reports whether a reply is one whose lists are in no order.
func isConfiguration(path string) bool {
	return slices.ContainsFunc([]string{"/access/", "/storage", "/cluster/sdn/"}, func(prefix string) bool { return strings.HasPrefix(path, prefix) })
}

// unordered sorts the lists and the content types in a reply. It leaves out the accounts and roles that only one of the clusters has.
func unordered(value any) any {
	switch value := value.(type) {
	case []any:
		texts := []string{}
		for _, element := range value {
			owner := fmt.Sprint(field(element, "userid"), field(element, "ugid"), field(element, "roleid"))
			if !setUpNames.MatchString(owner) {
				text, _ := json.Marshal(unordered(element))
				texts = append(texts, string(text))
			}
		}
		slices.Sort(texts)
		return texts
	case map[string]any:
		if content, isSet := value["content"].(string); isSet {
			value["content"] = slices.Sorted(strings.SplitSeq(content, ","))
		}
	}
	return value
}

var setUpNames = regexp.MustCompile(`pulumi@pve|limited@pve|root@pam|CtOnly|Grant-`)
