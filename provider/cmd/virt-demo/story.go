//go:build unix

package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

var (
	//go:embed proxmox.yaml
	proxmoxProgram string
	//go:embed opennebula.yaml
	openNebulaProgram string
)

const (
	speed = 5
	// dbID is the vmId of db in the Proxmox program.
	dbID   = 120
	dbData = "the orders table"
)

// story is the demo's two simulators, and the CLI that works on them.
type story struct {
	cli     *pulumi
	cluster *proxmoxsim.Cluster
	cloud   *opennebulasim.Cloud
}

func tellStory(ctx context.Context, cli *pulumi) error {
	cluster, err := proxmoxsim.New(proxmoxsim.Options{Speed: speed, Faults: []string{"slow-restart"}})
	if err != nil {
		return err
	}
	defer cluster.Close()
	cloud, err := opennebulasim.New(opennebulasim.Options{Version: "5.12", Speed: speed, Faults: []string{"slow-terminate"}})
	if err != nil {
		return err
	}
	defer cloud.Close()
	endpoint, err := cluster.Listen("")
	if err != nil {
		return err
	}
	cloudEndpoint, err := cloud.Listen("")
	if err != nil {
		return err
	}
	maps.Copy(cli.env, endpoint.Env)
	maps.Copy(cli.env, cloudEndpoint.Env)
	fmt.Printf("Simulating Proxmox VE at %s and OpenNebula at %s, %d times as fast as life.\n", endpoint.URL, cloudEndpoint.URL, speed)

	s := story{cli, cluster, cloud}
	clusterBefore, cloudBefore := cluster.Inventory(), cloud.Inventory()
	for _, chapter := range []func(context.Context) error{s.create, s.change, s.destroy, s.roll, s.slowCloud} {
		if err := chapter(ctx); err != nil {
			return err
		}
	}
	heading("7. What is left")
	return errors.Join(
		compare("Proxmox VE", clusterBefore, cluster.Inventory(), describeCluster),
		compare("OpenNebula", cloudBefore, cloud.Inventory(), describeCloud),
	)
}

func (s story) create(ctx context.Context) error {
	heading("1. Create two VMs on Proxmox VE")
	fmt.Print(indent(proxmoxProgram))
	if err := s.cli.newStack(ctx, "proxmox", proxmoxProgram); err != nil {
		return err
	}
	if err := s.cli.show(ctx, "up", "--yes", "--skip-preview"); err != nil {
		return err
	}
	fmt.Printf("\nOn the cluster now: %s.\n", describeCluster(s.cluster.Inventory()))
	return nil
}

func (s story) change(ctx context.Context) error {
	heading("2. Change them while they run")
	fmt.Println("web's disk grows. db's data disk moves from Ceph to NFS, with a new format and options that need a restart.")
	program := proxmoxProgram
	for _, edit := range [][2]string{
		{"scsi0: {storage: local-lvm, size: 20G}", "scsi0: {storage: local-lvm, size: 40G}"},
		{
			"scsi1: {storage: cephpool, size: 32G, format: raw, discard: true, ssd: true}",
			"scsi1: {storage: nas1, size: 32G, format: qcow2, discard: false, ssd: false}",
		},
	} {
		fmt.Printf("\n    - %s\n    + %s\n", edit[0], edit[1])
		program = strings.Replace(program, edit[0], edit[1], 1)
	}
	before, _ := s.cluster.VM(dbID)
	if err := errors.Join(s.cluster.Write(dbID, "scsi1", dbData), s.cli.write(program)); err != nil {
		return err
	}
	for _, args := range [][]string{{"preview"}, {"up", "--yes", "--skip-preview"}, {"preview", "--refresh", "--expect-no-changes"}} {
		if err := s.cli.show(ctx, args...); err != nil {
			return err
		}
	}
	after, _ := s.cluster.VM(dbID)
	disk, restarts := after.Volumes["scsi1"], after.Boots-before.Boots
	fmt.Printf("\nThe cluster says: db is %s after %d restart, and its disk %s still holds %q.\n", after.Status, restarts, disk.ID, disk.Token)
	if restarts != 1 || disk.Token != dbData {
		return errors.New("db should have restarted once, and kept its data")
	}
	return nil
}

func (s story) destroy(ctx context.Context) error {
	heading("3. Destroy them")
	return s.cli.show(ctx, "destroy", "--yes", "--skip-preview")
}

func (s story) slowCloud(ctx context.Context) error {
	heading("6. Create and destroy a VM on a slow OpenNebula cloud")
	fmt.Print(indent(openNebulaProgram))
	if err := s.cli.newStack(ctx, "opennebula", openNebulaProgram); err != nil {
		return err
	}
	if err := s.cli.show(ctx, "up", "--yes", "--skip-preview"); err != nil {
		return err
	}
	fmt.Println("\nThis cloud keeps a VM in RUNNING long after it is told to terminate. One destroy waits that out.")
	return s.cli.show(ctx, "destroy", "--yes", "--skip-preview")
}

func compare[T any](platform string, before, after T, describe func(T) string) error {
	if !reflect.DeepEqual(before, after) {
		return fmt.Errorf("%s began with %+v, and ends with %+v", platform, before, after)
	}
	fmt.Printf("%s is exactly as it was found: %s.\n", platform, describe(after))
	return nil
}

func describeCluster(inventory proxmoxsim.Inventory) string {
	return fmt.Sprintf("%d VM(s) counting the template, %d volume(s), %d running task(s)", len(inventory.Guests), len(inventory.Volumes), len(inventory.RunningTasks))
}

func describeCloud(inventory opennebulasim.Inventory) string {
	return fmt.Sprintf("%d VM(s), %d image(s), %d leased address(es)", len(inventory.VMs), len(inventory.Images), len(inventory.Leases))
}

func heading(text string) { fmt.Printf("\n\n%s\n%s\n\n", text, strings.Repeat("=", len(text))) }

func indent(text string) string {
	var indented strings.Builder
	for line := range strings.Lines(text) {
		indented.WriteString("    " + line)
	}
	return indented.String()
}
