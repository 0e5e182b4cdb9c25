package tests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The examples use custom resources and the default provider. These programs use the rest of an SDK.
var sdkPrograms = map[string]struct{ file, text string }{
	"typescript": {"index.ts", `
import * as virt from "pulumi-virt";
const provider = new virt.Provider("explicit", { proxmox: { apiToken: process.env.PROXMOX_VE_API_TOKEN, vmIdRange: { min: 700 } } });
const template = virt.proxmox.getVmOutput({ name: "debian-12" }, { provider });
const vm = { clone: { vmId: template.vmId }, cloudInit: { password: "hunter2-hunter2" } };
export const vmIds = new virt.proxmox.VmGroup("web", { count: 2, vm }, { provider }).vmIds;
`},
	"python": {"__main__.py", `
import os, pulumi, pulumi_virt as virt
provider = virt.Provider("explicit", proxmox={"api_token": os.environ["PROXMOX_VE_API_TOKEN"], "vm_id_range": {"min": 700}})
template = virt.proxmox.get_vm_output(name="debian-12", opts=pulumi.InvokeOptions(provider=provider))
vm = {"clone": {"vm_id": template.vm_id}, "cloud_init": {"password": "hunter2-hunter2"}}
pulumi.export("vmIds", virt.proxmox.VmGroup("web", count=2, vm=vm, opts=pulumi.ResourceOptions(provider=provider)).vm_ids)
`},
	"go": {"main.go", `package main

import (
	"os"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
	"github.com/pulumivirt/pulumi-virt/sdk/go/virt"
	"github.com/pulumivirt/pulumi-virt/sdk/go/virt/proxmox"
)

func main() {
	pulumi.Run(func(ctx *pulumi.Context) error {
		provider, err := virt.NewProvider(ctx, "explicit", &virt.ProviderArgs{Proxmox: virt.ProviderProxmoxArgs{
			ApiToken:  pulumi.String(os.Getenv("PROXMOX_VE_API_TOKEN")),
			VmIdRange: virt.ProviderProxmoxVmIdRangeArgs{Min: pulumi.Int(700)},
		}})
		if err != nil {
			return err
		}
		template := proxmox.LookupVmOutput(ctx, proxmox.LookupVmOutputArgs{Name: pulumi.String("debian-12")}, pulumi.Provider(provider))
		group, err := proxmox.NewVmGroup(ctx, "web", &proxmox.VmGroupArgs{Count: 2, Vm: proxmox.VmGroupVmArgs{
			Clone:     proxmox.VmCloneArgs{VmId: template.VmId()},
			CloudInit: proxmox.VmCloudInitArgs{Password: pulumi.String("hunter2-hunter2")},
		}}, pulumi.Provider(provider))
		if err != nil {
			return err
		}
		ctx.Export("vmIds", group.VmIds)
		return nil
	})
}
`},
}

func TestEachSDKWorksWithAnExplicitProviderALookUpAndAComponent(t *testing.T) {
	t.Parallel()
	for language, program := range sdkPrograms {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			cluster, env := defaultCluster(t)
			stack := exampleStack(t, language+"/first-vm", env)
			stack.Write(program.file, program.text)
			shown := stack.Run("up", "--yes", "--diff").Output
			stack.RequireSettled()
			assert.ElementsMatch(t, []any{700.0, 701.0}, stack.Outputs()["vmIds"])
			_, token, _ := strings.Cut(cluster.Token(), "=")
			for _, secret := range []string{token, "hunter2"} {
				assert.NotContains(t, shown, secret)
				assert.NotContains(t, stack.State(), secret)
			}
			stack.Destroy()
		})
	}
}
