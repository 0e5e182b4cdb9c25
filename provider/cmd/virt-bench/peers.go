//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/pulumivirt/pulumi-virt/internal/sandbox"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// peer is another provider, with the settings that make it fastest.
type peer struct {
	name, resource string
	provider       func(url, token string, f fleet) props
	vm             func(f fleet, i int) props
	container      func(f fleet, i int) (resource string, arguments props)
}

var bpg = peer{
	name: "bpg", resource: "proxmox_virtual_environment_vm", container: bpgContainer,
	provider: func(url, token string, _ fleet) props {
		return props{"endpoint": url, "api_token": token, "insecure": true}
	},
	vm: func(f fleet, i int) props {
		disks := []props{{"interface": "scsi0", "datastore_id": f.storage, "size": systemGiB, "file_format": "raw"}}
		if d := f.data; d.storage != "" {
			discard := "ignore"
			if d.trim {
				discard = "on"
			}
			disks = append(disks, props{
				"interface": "scsi1", "datastore_id": d.storage, "size": dataGiB, "file_format": d.format,
				"discard": discard, "ssd": d.trim,
			})
		}
		return props{
			"name": vmName(i), "vm_id": firstVMID + i, "node_name": node,
			"clone": props{"vm_id": f.templateID(), "full": true, "datastore_id": f.storage, "retries": 3},
			"cpu":   props{"cores": cores, "type": "host"}, "memory": props{"dedicated": memoryMiB},
			"disk": disks, "network_device": []props{bpgNIC},
			"initialization": props{
				"datastore_id": f.storage, "interface": "ide0",
				"ip_config":    props{"ipv4": props{"address": address(i), "gateway": gateway}},
				"user_account": props{"username": user, "keys": []string{sshKey}},
			},
			"agent":           props{"enabled": true, "wait_for_ip": props{"disabled": true}},
			"stop_on_destroy": true,
		}
	},
}

// bpgNIC names every attribute, as OpenTofu's JSON syntax demands of this one.
var bpgNIC = props{
	"bridge": "V10", "disconnected": nil, "enabled": nil, "firewall": nil, "mac_address": nil, "model": nil,
	"mtu": nil, "queues": nil, "rate_limit": nil, "trunks": nil, "vlan_id": nil,
}

var telmate = peer{
	name: "telmate", resource: "proxmox_vm_qemu",
	provider: func(url, token string, f fleet) props {
		id, secret, _ := strings.Cut(token, "=")
		return props{
			"pm_api_url": url + "/api2/json", "pm_api_token_id": id, "pm_api_token_secret": secret, "pm_tls_insecure": true,
			"pm_parallel": f.size, "pm_minimum_permission_check": false,
		}
	},
	vm: func(f fleet, i int) props {
		disks := props{"scsi0": props{"disk": props{"storage": f.storage, "size": fmt.Sprintf("%dG", systemGiB)}}}
		if d := f.data; d.storage != "" {
			disks["scsi1"] = props{"disk": props{
				"storage": d.storage, "size": fmt.Sprintf("%dG", dataGiB), "format": d.format, "discard": d.trim, "emulatessd": d.trim,
			}}
		}
		return props{
			"name": vmName(i), "vmid": firstVMID + i, "target_node": node, "clone_id": f.templateID(), "full_clone": true,
			"cpu": props{"cores": cores, "type": "host"}, "memory": memoryMiB, "agent": 1, "scsihw": "virtio-scsi-single",
			"disks":   props{"scsi": disks, "ide": props{"ide0": props{"cloudinit": props{"storage": f.storage}}}},
			"network": props{"id": 0, "model": "virtio", "bridge": "V10"},
			"ciuser":  user, "sshkeys": sshKey + "\n", "ipconfig0": fmt.Sprintf("ip=%s,gw=%s", address(i), gateway),
			"clone_wait": 0, "additional_wait": 0, "define_connection_info": false, "skip_ipv6": true,
		}
	},
}

// overrides has OpenTofu take the provider from a directory, and leaves it no way to a registry.
const overrides = `disable_checkpoint = true
provider_installation {
  dev_overrides { %q = %q }
}
`

// throughTofu runs a peer's binary. It skips the refresh before a change, as Pulumi does.
func throughTofu(tofu, binary string, p peer) contender {
	return contender{name: p.name, peer: true, prepare: func(_ context.Context, dir string, endpoint sim.Endpoint) (stack, error) {
		env, err := sandbox.Env(dir)
		if err != nil {
			return nil, err
		}
		maps.DeleteFunc(env, func(name, _ string) bool { return strings.HasPrefix(name, "TF_") })
		env["TF_CLI_CONFIG_FILE"], env["CHECKPOINT_DISABLE"], env["HOME"] = filepath.Join(dir, "tofurc"), "1", dir
		cli := tool{tofu, dir, env}
		err = errors.Join(os.Symlink(binary, filepath.Join(dir, "terraform-provider-proxmox")),
			os.WriteFile(env["TF_CLI_CONFIG_FILE"], fmt.Appendf(nil, overrides, p.source(), dir), 0o600))
		return func(ctx context.Context, c command) (cost, error) {
			if err := p.writeModule(dir, endpoint, c.fleet); err != nil {
				return cost{}, err
			}
			verb := map[verb]string{up: "apply", destroy: "destroy"}[c.verb]
			_, err := cli.run(ctx, verb, "-auto-approve", "-refresh=false", "-no-color", "-input=false", fmt.Sprintf("-parallelism=%d", c.fleet.size))
			return cost{}, err
		}, err
	}}
}

func (p peer) source() string { return p.name + "/proxmox" }

func (p peer) writeModule(dir string, endpoint sim.Endpoint, f fleet) error {
	if f.containers && p.container == nil {
		return fmt.Errorf("the benchmark has no containers for %s", p.name)
	}
	resource, vms := p.resource, props{}
	for i := range f.size {
		if f.containers {
			resource, vms[vmName(i)] = p.container(f, i)
		} else {
			vms[vmName(i)] = p.vm(f, i)
		}
	}
	text, err := json.MarshalIndent(props{
		"terraform": props{"required_providers": props{"proxmox": props{"source": p.source()}}},
		"provider":  props{"proxmox": p.provider(endpoint.URL, endpoint.Env["PROXMOX_VE_API_TOKEN"], f)},
		"resource":  props{resource: vms},
	}, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "main.tf.json"), text, 0o600)
}
