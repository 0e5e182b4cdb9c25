// A template built from a cloud image, and its linked clones.
package main

import (
	"fmt"

	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/pulumivirt/pulumi-virt/sdk/go/virt/proxmox"
)

const imageURL = "https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-genericcloud-amd64.qcow2"

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	debian, err := proxmox.NewImage(ctx, "debian", &proxmox.ImageArgs{
		Storage: pulumi.String("nas1"),
		Url:     pulumi.String(imageURL),
	})
	if err != nil {
		return err
	}
	// On shared storage, a template can be cloned to any node.
	template, err := proxmox.NewVm(ctx, "debian-base", &proxmox.VmArgs{
		IsTemplate: pulumi.Bool(true),
		Memory:     pulumi.String("2G"),
		Disks: proxmox.VmDiskMap{
			"scsi0": proxmox.VmDiskArgs{Storage: pulumi.String("cephpool"), Size: pulumi.String("10G"), Image: debian.Volume},
		},
		Nics: proxmox.VmNicMap{"net0": proxmox.VmNicArgs{Bridge: pulumi.String("vmbr0")}},
	})
	if err != nil {
		return err
	}
	nodes := pulumi.StringMap{}
	for i, node := range []string{"pve1", "pve2", "pve3"} {
		name := fmt.Sprint("worker-", i+1)
		worker, err := proxmox.NewVm(ctx, name, &proxmox.VmArgs{
			Node: pulumi.String(node),
			// Using the template's output makes Pulumi create it first, and delete it last.
			Clone:     proxmox.VmCloneArgs{VmId: template.VmId, Linked: pulumi.Bool(true)},
			Nics:      proxmox.VmNicMap{"net0": proxmox.VmNicArgs{Ipv4: pulumi.String("dhcp")}},
			CloudInit: proxmox.VmCloudInitArgs{User: pulumi.String("admin")},
		})
		if err != nil {
			return err
		}
		nodes[name] = worker.CurrentNode
	}
	ctx.Export("nodes", nodes)
	return nil
}
