// A VM cloned from a template, with its address as an output.
package main

import (
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"

	"github.com/pulumivirt/pulumi-virt/sdk/go/virt/proxmox"
)

func main() { pulumi.Run(program) }

func program(ctx *pulumi.Context) error {
	web, err := proxmox.NewVm(ctx, "web", &proxmox.VmArgs{
		Clone:  proxmox.VmCloneArgs{Name: pulumi.String("debian-12")},
		Cores:  pulumi.Int(2),
		Memory: pulumi.String("2G"),
		Disks: proxmox.VmDiskMap{
			"scsi0": proxmox.VmDiskArgs{Storage: pulumi.String("local-lvm"), Size: pulumi.String("20G")},
		},
		Nics: proxmox.VmNicMap{
			"net0": proxmox.VmNicArgs{Bridge: pulumi.String("vmbr0"), Ipv4: pulumi.String("dhcp")},
		},
		CloudInit: proxmox.VmCloudInitArgs{User: pulumi.String("admin")},
		// The address comes from the guest agent, which the template must hold.
		Agent:   pulumi.Bool(true),
		WaitFor: proxmox.VmWaitForIpv4,
	})
	if err != nil {
		return err
	}
	ctx.Export("address", web.Ipv4Address)
	return nil
}
