//go:build unix

package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"path"
	"strings"
	"sync"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// rollProgram is examples/typescript/rolling-upgrade in YAML, so that the demo needs no Node.js. A test holds the two alike.
//
//go:embed rolling-upgrade.yaml
var rollProgram string

const (
	firstImage  = "https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-genericcloud-amd64.qcow2"
	brokenImage = "https://images.example.com/debian-13-broken.qcow2"
	goodImage   = "https://cloud.debian.org/images/cloud/trixie/latest/debian-13-genericcloud-amd64.qcow2"

	systemSlot, dataSlot   = "scsi0", "virtio1"
	usedSystem, memberData = "the old system", "the uploads"
)

// roll offers three running VMs a broken image, and then a good one.
func (s story) roll(ctx context.Context) error {
	heading("4. Roll a broken image through three VMs")
	fmt.Println("This is examples/typescript/rolling-upgrade in YAML. The VMs are being created.")
	fmt.Print("\n", indent(rollProgram))
	members, err := s.createMembers(ctx)
	if err != nil {
		return err
	}
	if err := s.rollBrokenImage(ctx, members); err != nil {
		return err
	}
	heading("5. Roll a good image through them")
	if err := s.rollGoodImage(ctx, members); err != nil {
		return err
	}
	fmt.Println("The VMs and their Disks are being destroyed.")
	_, err = s.cli.quietly(ctx, "destroy", "--yes", "--skip-preview")
	return err
}

// createMembers returns the VMIDs of the program's VMs, each of which has written to its disks.
func (s story) createMembers(ctx context.Context) (members []int, err error) {
	if err := s.cli.newStack(ctx, "roll", rollProgram); err != nil {
		return nil, err
	}
	if _, err := s.cli.quietly(ctx, "up", "--yes", "--skip-preview"); err != nil {
		return nil, err
	}
	for _, vm := range s.cluster.VMs() {
		if vm.Status == "running" {
			members = append(members, vm.ID)
			err = errors.Join(err, s.cluster.Write(vm.ID, systemSlot, usedSystem), s.cluster.Write(vm.ID, dataSlot, memberData))
		}
	}
	return members, err
}

func (s story) rollBrokenImage(ctx context.Context, members []int) error {
	s.cluster.SetDownload(brokenImage, proxmoxsim.Download{Guest: &proxmoxsim.Guest{CloudInitError: "Failed to mount /srv"}})
	mostUnready := s.watch(members)
	if err := s.useImage(brokenImage); err != nil {
		return err
	}
	if s.cli.show(ctx, "up", "--yes", "--skip-preview") == nil {
		return errors.New("the broken image should have failed the update")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.checkMembers(members, usedSystem, "the disks that they had", mostUnready())
}

func (s story) rollGoodImage(ctx context.Context, members []int) error {
	mostUnready := s.watch(members)
	if err := s.useImage(goodImage); err != nil {
		return err
	}
	if err := s.cli.show(ctx, "up", "--yes", "--skip-preview"); err != nil {
		return err
	}
	for _, volume := range s.cluster.Volumes() {
		if strings.Contains(volume.ID, imageName(goodImage)) {
			return s.checkMembers(members, volume.Token, "the new image", mostUnready())
		}
	}
	return errors.New("the new image should be on the cluster")
}

func imageName(url string) string { return strings.TrimSuffix(path.Base(url), ".qcow2") }

func (s story) useImage(url string) error {
	fmt.Printf("\n    + url: %s\n", url)
	return s.cli.write(strings.NewReplacer(firstImage, url, imageName(firstImage), imageName(url)).Replace(rollProgram))
}

// watch looks at the VMs whenever a request arrives, until it is asked for the most that were down or not ready at a time.
func (s story) watch(members []int) (mostUnready func() int) {
	var mu sync.Mutex
	most := 0
	s.cluster.Intercept(func(proxmoxsim.Request) proxmoxsim.Fault {
		mu.Lock()
		defer mu.Unlock()
		most = max(most, len(s.cluster.Unready(members...)))
		return proxmoxsim.Fault{}
	})
	return func() int {
		s.cluster.Intercept(nil)
		mu.Lock()
		defer mu.Unlock()
		return most
	}
}

// checkMembers says what the cluster has after a roll. Every VM should run on a disk with the token system.
func (s story) checkMembers(members []int, system, systemName string, mostUnready int) error {
	running, withData := 0, 0
	for _, id := range members {
		vm, _ := s.cluster.VM(id)
		if vm.Status == "running" && vm.Volumes[systemSlot].Token == system {
			running++
		}
		if vm.Volumes[dataSlot].Token == memberData {
			withData++
		}
	}
	all := len(members)
	fmt.Printf("\nThe cluster says: %d of %d run on %s. At most %d was down or not ready at a time. %d of %d Disks hold their data.\n",
		running, all, systemName, mostUnready, withData, all)
	if running != all || withData != all || mostUnready != 1 {
		return fmt.Errorf("all should run on %s with their data, and have gone down one at a time", systemName)
	}
	return nil
}
