package livetest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

func TestProxmoxABlankVMGetsWorkingDefaults(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(pt.Program{"vm": w.vm(pveDisk("scsi0", pt.Props{"storage": w.storage, "size": "12M"}), pt.Props{"cdroms": pt.Props{"ide3": pt.Props{}}})})

		config := w.config("vm")
		assert.Subset(t, config, apiRow{"cpu": "x86-64-v2-AES", "scsihw": "virtio-scsi-single", "ostype": "l26", "boot": "order=scsi0;ide3"})
		assert.Equal(t, fmt.Sprint(w.Output("vm", "volumes.scsi0"), ",size=12M"), config["scsi0"])
		assert.NotContains(t, config, "description")
		assert.Equal(t, "running", w.status("vm")["status"])
	})
}

// withTemplate is a program of the image and a template that has a cloud-init drive.
func (w *pve) withTemplate() pt.Program {
	return pt.Program{"image": w.image, "template": w.guest(pt.Props{"isTemplate": true, "tags": []string{"base"}, "cloudInit": pt.Props{"user": "base"}})}
}

func (w *pve) clone(linked bool, inputs ...pt.Props) pt.Resource {
	return w.vm(pt.Props{"clone": pt.Props{"vmId": pt.Ref{Resource: "template", Output: "vmId"}, "linked": linked}}, overlaid(inputs...))
}

func TestProxmoxFullAndLinkedClonesAreMadeFromATemplateOfTheSameRun(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsLinkedClones()
		p := w.withTemplate()
		p["full"] = w.clone(false, pveDisk("scsi0", pt.Props{"storage": w.secondStorage, "size": "16M", "discard": true}))
		p["linked"] = w.clone(true, pt.Props{"cloudInit": pt.Props{"user": "own"}})
		w.up(p)

		assert.Regexp(t, "^"+w.secondStorage+":.*,discard=on,size=16M$", w.config("full")["scsi0"])
		assert.Subset(t, w.config("full"), apiRow{"ciuser": "base", "tags": "base"})
		assert.Regexp(t, "^"+w.storage+":", w.config("linked")["scsi0"])
		assert.Regexp(t, `/clone .*"full":\["0"\]`, strings.Join(w.fence.written(), "\n"))
		assert.NotEqual(t, w.Output("full", "macAddresses.net0"), w.Output("linked", "macAddresses.net0"))

		w.awaitBoot("full")
		p["linked"] = w.clone(true, pt.Props{"cloudInit": pt.Props{"user": "own"}, "cores": 2}, pveDisk("scsi0", pt.Props{"storage": w.secondStorage}))
		p["full"].Inputs["powerState"] = "stopped"
		w.upWithRestarts(1, "linked", p)
		assert.NotContains(t, w.config("linked")["scsi0"], "base-")
		assert.Equal(t, "stopped", w.status("full")["status"])
	})
}

func TestProxmoxTwoStacksCreateInParallelFromOneRange(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.needsLinkedClones()
		p, others := w.withTemplate(), pt.Program{}
		w.up(p)
		for i := range 4 {
			p[fmt.Sprint("vm", i)] = w.clone(i%2 == 0, pt.Props{"powerState": "stopped"})
			others[fmt.Sprint("vm", i)] = w.vm(pt.Props{"clone": pt.Props{"vmId": w.id("template")}, "powerState": "stopped"})
		}
		other := w.stack("other", map[string]string{"PROXMOX_VE_API_TOKEN": w.token})
		done := make(chan error)
		go func() { done <- other.Up(others).Err() }()
		ours, theirs := w.Up(p).Err(), <-done
		require.NoError(t, ours)
		require.NoError(t, theirs)

		assert.Len(t, w.guests(), 9)
		w.RequireSettled(p)
		other.RequireSettled(others)
		require.NoError(t, other.Destroy().Err())
	})
}

func TestProxmoxACreateThatIsCutShortIsFinishedByTheNextUp(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		p := w.withTemplate()
		w.up(p)
		for _, stop := range []func(){w.Kill, w.Interrupt} {
			for _, request := range []string{"/clone", "/resize", "/status/start", "/qemu"} {
				p["vm"] = w.clone(false, pveDisk("scsi0", pt.Props{"size": "8M"}), pt.Props{"description": "ours"})
				if request == "/qemu" {
					p["vm"] = w.guest(pveDisk("scsi0", pt.Props{"size": "8M"}), pt.Props{"description": "ours", "cloudInit": pt.Props{"user": "a"}})
				}
				w.fence.after(request, stop)
				require.Error(t, w.Up(p).Err(), request)

				w.up(p)
				require.Len(t, w.guests(), 2, request)
				require.Len(t, w.volumes(), 5, request)
				assert.Equal(t, "ours", w.config("vm")["description"], request)
				assert.Equal(t, "running", w.Output("vm", "status"), request)
				delete(p, "vm")
				require.NoError(t, w.Up(p).Err())
			}
		}
	})
}

func TestProxmoxAVMMadeByHandIsImportedWithoutAChange(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		vmid := w.fence.first + 3
		require.NoError(t, w.call(http.MethodPost, "/nodes/"+w.node+"/qemu", "vmid", fmt.Sprint(vmid), "name", pveMark, "memory", "64",
			"description", "Größe: 100%\nsecond line\n", "tags", "b,A", "agent", "1,fstrim_cloned_disks=1", "cpu", "cputype=qemu64,flags=+aes",
			"virtio0", w.storage+":1,cache=writeback,mbps_rd=1.5", "ide2", w.storage+":cloudinit", "sata1", "none,media=cdrom",
			"net0", "e1000,bridge="+w.bridge+",tag=7,link_down=1", "ipconfig0", "ip=dhcp", "ciuser", "a", "startup", "2,up=30",
			"rng0", "source=/dev/urandom", "vga", "serial0", "serial0", "socket", "hotplug", "0", "ostype", "win10"))

		declared, err := w.Import("vm", "virt:proxmox:Vm", fmt.Sprintf("%s/%d", w.node, vmid))
		require.NoError(t, err)
		before := w.fence.written()
		assert.Empty(t, w.up(pt.Program{"vm": declared}).Ops)
		assert.Equal(t, before, w.fence.written())

		was := w.config("vm")
		declared.Inputs = overlaid(declared.Inputs, pt.Props{"cores": 2})
		w.up(pt.Program{"vm": declared})
		delete(was, "digest")
		assert.Subset(t, w.config("vm"), was)
		assert.Equal(t, 2, w.config("vm").number("cores"))
	})
}

func TestProxmoxAnUploadedImageIsImportedAndComesBackWhenDeleted(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		p := pt.Program{"image": w.image}
		w.up(p)
		volume := w.Output("image", "volume").(string)
		assert.Contains(t, w.volumes(), volume)
		assert.Equal(t, "4M", w.Output("image", "size"))

		other := w.stack("other", map[string]string{"PROXMOX_VE_API_TOKEN": w.token})
		declared, err := other.Import("image", w.image.Type, volume)
		require.NoError(t, err)
		other.RequireSettled(pt.Program{"image": declared})
		require.NoError(t, other.Destroy().Err())
		assert.Empty(t, w.volumes())

		require.NoError(t, w.Refresh().Err())
		w.up(p)
		assert.Contains(t, w.volumes(), volume)
	})
}
