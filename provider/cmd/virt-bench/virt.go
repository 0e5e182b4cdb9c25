//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/internal/sandbox"
	"github.com/pulumivirt/pulumi-virt/internal/version"
	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

type props = providertest.Props

// program declares a fleet to this provider.
func program(f fleet) providertest.Program {
	all := providertest.Program{}
	for i := range f.size {
		if f.containers {
			all[vmName(i)] = ourContainer(f, i)
			continue
		}
		disks := props{"scsi0": props{"storage": f.storage, "size": fmt.Sprintf("%dG", systemGiB)}}
		if d := f.data; d.storage != "" {
			disks["scsi1"] = props{"storage": d.storage, "size": fmt.Sprintf("%dG", dataGiB), "format": d.format, "discard": d.trim, "ssd": d.trim}
		}
		nic := props{"bridge": "V10", "ipv4": address(i), "gateway4": gateway}
		if f.dhcp {
			nic = props{"bridge": "V10", "ipv4": "dhcp"}
		}
		inputs := props{
			"vmId": firstVMID + i, "node": node, "clone": props{"vmId": f.templateID()},
			"cores": cores, "cpuType": "host", "memory": fmt.Sprintf("%dM", memoryMiB), "agent": true,
			"disks": disks, "nics": props{"net0": nic}, "cloudInit": props{"user": user, "sshKeys": []any{sshKey}},
		}
		if f.template != 0 {
			inputs["rebuild"] = "auto"
		}
		all[vmName(i)] = providertest.Resource{Type: "virt:proxmox:Vm", Inputs: inputs}
	}
	return all
}

// alone is this provider in the benchmark's own process, without Pulumi.
func alone() contender {
	return contender{name: "alone", prepare: func(_ context.Context, _ string, endpoint sim.Endpoint) (stack, error) {
		return inProcess(httpclient.Host{}, endpoint.Env), nil
	}}
}

func inProcess(host httpclient.Host, env map[string]string) stack {
	s := providertest.NewStack(unbreakable{}, host, env)
	return func(ctx context.Context, c command) (cost, error) {
		defer context.AfterFunc(ctx, s.Interrupt)()
		switch c.verb {
		case refresh:
			return cost{}, s.Refresh().Err()
		case destroy:
			return cost{}, s.Destroy().Err()
		}
		return cost{}, s.Up(program(c.fleet)).Err()
	}
}

// unbreakable stands in for a test. A stack calls it only if the provider cannot be set up at all.
type unbreakable struct{}

func (unbreakable) Errorf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (unbreakable) FailNow()                          { panic("the provider could not be set up") }

// launcher notes the plugin's process id, so that its costs can be told from Pulumi's.
const launcher = `#!/bin/sh
echo $$ >>"$BENCH_PIDS"
exec "$BENCH_PLUGIN" "$@"
`

// throughPulumi is this provider as users run it: a YAML program, the CLI and a file backend.
func throughPulumi(bin string) contender {
	return contender{name: "pulumi", prepare: func(ctx context.Context, dir string, endpoint sim.Endpoint) (stack, error) {
		env, err := sandbox.Env(dir)
		if err != nil {
			return nil, err
		}
		for name, value := range endpoint.Env {
			env[name] = value
		}
		plugin, pids := filepath.Join(dir, "pulumi-resource-virt"), filepath.Join(dir, "pids")
		env["BENCH_PLUGIN"], env["BENCH_PIDS"] = filepath.Join(bin, "pulumi-resource-virt"), pids
		env["PATH"] = bin + string(os.PathListSeparator) + env["PATH"]
		cli := tool{filepath.Join(bin, "pulumi"), dir, env}
		err = errors.Join(os.WriteFile(plugin, []byte(launcher), 0o700), sandbox.InstallPlugin(env, plugin, version.Version), writeProject(dir, fleet{}))
		if err == nil {
			_, err = cli.run(ctx, "stack", "init", "bench", "--non-interactive")
		}
		return func(ctx context.Context, c command) (cost, error) {
			if err := errors.Join(writeProject(dir, c.fleet), os.WriteFile(pids, nil, 0o600)); err != nil {
				return cost{}, err
			}
			stopWatching := watchProcesses(pids)
			cpu, err := cli.run(ctx, string(c.verb), "--yes", "--skip-preview", "--non-interactive", "--parallel", strconv.Itoa(c.fleet.size))
			used := stopWatching()
			used.engineCPU = cpu - used.providerCPU
			return used, err
		}, err
	}}
}

func writeProject(dir string, f fleet) error {
	resources := props{}
	for name, r := range program(f) {
		resources[name] = props{"type": r.Type, "properties": r.Inputs}
	}
	text, err := json.MarshalIndent(props{"name": "bench", "runtime": "yaml", "resources": resources}, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "Pulumi.yaml"), text, 0o600)
}
