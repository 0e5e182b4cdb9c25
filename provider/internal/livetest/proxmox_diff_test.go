package livetest

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

const (
	pveFirstKey  = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl first+key@example.com"
	pveSecondKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAfuCHKVTjquxvt6CM6tdG4SLp1Btn/nOeHHE5UOzRdf Größe (100%) ~ it's!"
)

// parked is a program of one VM that stays stopped.
func (w *pve) parked(inputs ...pt.Props) pt.Program {
	return pt.Program{"vm": w.vm(pt.Props{"powerState": "stopped"}, overlaid(inputs...))}
}

func TestProxmoxTextStaysText(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		for _, text := range []string{
			"Größe ☃ 日本語 🙂", "50% of a+b=c&d; \"q\" <x> %41 \\n", "# title\n\n  indented: yes\n[snapshot]\nmemory: 1\n\n", "one\r\ntwo\r\n",
			"\n\nafter blank lines", "  spaces around  ", "tab\there\u00a0", "0", "é",
		} {
			inputs := pt.Props{"description": text, "smbios": pt.Props{"serial": "s" + text, "manufacturer": "a,b=c"}}
			w.up(w.parked(inputs))
			// The first write goes another way: it is part of the create call.
			w.destroy()
			w.up(w.parked())
			w.up(w.parked(inputs))
			w.destroy()
		}
		w.up(w.parked(pt.Props{"description": "Größe ☃ 50% 🙂\nnext"}))
		assert.Equal(t, "Größe ☃ 50% 🙂\nnext", w.config("vm")["description"])
	})
}

func TestProxmoxTagsAndKeysAreComparedByMeaning(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		inputs := pt.Props{
			"tags":      []string{"web", "Prod", "a+b", "10", "9", "_x.y-z", "web"},
			"cloudInit": pt.Props{"storage": w.storage, "sshKeys": []string{pveFirstKey + "\r\n", "# mine\n" + pveSecondKey}},
		}
		w.up(w.parked(inputs))
		keys, err := url.PathUnescape(w.config("vm").text("sshkeys"))
		require.NoError(t, err)
		assert.Contains(t, keys, pveFirstKey)
		assert.Contains(t, keys, pveSecondKey)

		w.byHand(http.MethodPut, w.id("vm"), "/config", "tags", "9 10,web;_x.y-z;a+b;Prod")
		w.RequireSettled(w.parked(inputs))

		w.byHand(http.MethodPut, w.id("vm"), "/config", "tags", "other")
		assert.Equal(t, "update", w.Refresh().Ops["vm"])
		w.up(w.parked(inputs))
		assert.NotContains(t, w.config("vm")["tags"], "other")
	})
}

// everyAttribute sets all that a token may, but for devices of the host.
func (w *pve) everyAttribute() pt.Props {
	disk := func(options pt.Props) pt.Props {
		return overlaid(pt.Props{"storage": w.storage, "size": "4M"}, options)
	}
	return pt.Props{
		"cores": 2, "sockets": 2, "vcpus": 3, "cpuType": "qemu64", "cpuFlags": []string{"-pcid", "+aes"}, "cpuHidden": true,
		"cpuLimit": 1.5, "cpuUnits": 200, "numa": true, "memory": "1G", "balloon": "0.5G", "balloonShares": 10,
		"numaNodes": pt.Props{
			"numa0": pt.Props{"cpus": "0-1", "memory": "512M", "hostNodes": "0", "policy": "preferred"},
			"numa1": pt.Props{"cpus": "2,3", "memory": "512M"},
		},
		"machine": "q35", "viommu": "intel", "osType": "win11", "scsiController": "virtio-scsi-pci", "bootOrder": []string{"virtio0", "net0"},
		"startup": pt.Props{"order": 3, "upDelay": "30s", "downDelay": "2m"}, "hotplug": []string{"usb", "cloudinit", "disk"},
		"acpi": false, "kvm": false, "tablet": false, "keyboard": "de-ch", "localTime": false, "agent": true, "agentTrim": true, "agentType": "isa",
		"disks": pt.Props{
			"scsi0": disk(pt.Props{
				"discard": true, "ssd": true, "cache": "writeback", "aio": "threads", "queues": 4, "readOnly": true, "vendor": "A b_c", "product": "P-1 x",
				"backup": false, "replicate": false, "shared": true, "serial": "a b,c=d%", "wwn": "0x5000C500A1B2C3D4", "detectZeroes": false,
				"readError": "stop", "writeError": "report", "ephemeral": true, "scsiBlock": true,
				"mbps": 10.5, "mbpsBurst": 20, "mbpsBurstTime": "10s", "iops": 100, "iopsBurst": 200, "iopsBurstTime": "1m",
			}),
			"virtio0": disk(pt.Props{
				"iothread": true, "mbpsRead": 0.5, "mbpsWrite": 2, "mbpsReadBurst": 3, "mbpsWriteBurst": 4.25, "mbpsReadBurstTime": "2s",
				"mbpsWriteBurstTime": "3s", "iopsRead": 10, "iopsWrite": 20, "iopsReadBurst": 30, "iopsWriteBurst": 40,
				"iopsReadBurstTime": "4s", "iopsWriteBurstTime": "5s",
			}),
			"ide0":  disk(pt.Props{"model": "Größe, 1=2"}),
			"sata0": disk(pt.Props{"discard": false, "ssd": false, "cache": "none", "backup": true, "mbps": 0, "iops": 0}),
		},
		"cdroms": pt.Props{"ide3": pt.Props{}},
		"nics": pt.Props{
			"net0": pt.Props{
				"bridge": w.bridge, "mac": "bc:24:11:aa:bb:0c", "vlan": 10, "trunks": []string{"30", "20-29"}, "firewall": true, "linkDown": true,
				"mtu": 1400, "queues": 2, "rateLimit": 12.5, "ipv4": "192.0.2.5/24", "gateway4": "192.0.2.1", "ipv6": "2001:DB8:0::5/64", "gateway6": "2001:db8::1",
			},
			"net1": pt.Props{"bridge": w.bridge, "model": "e1000e", "vlan": 0, "firewall": false, "queues": 0, "rateLimit": 0, "ipv4": "dhcp", "ipv6": "auto"},
		},
		"usbDevices": pt.Props{"usb0": pt.Props{"host": "spice", "usb3": true}}, "serialPorts": pt.Props{"serial1": pt.Props{}},
		"vga":   pt.Props{"type": "qxl", "memory": "32M", "clipboard": "vnc"},
		"audio": pt.Props{"device": "AC97", "driver": "none"}, "watchdog": pt.Props{"model": "ib700", "action": "poweroff"},
		"rng": pt.Props{"source": "/dev/urandom", "maxBytes": 2048, "period": "500ms"},
		"smbios": pt.Props{
			"uuid": "0A1B2C3D-0000-4000-8000-00000000000F", "manufacturer": "Müller, Inc.", "product": "p", "version": "1.0", "serial": "ds=nocloud;s=x",
			"sku": "k", "family": "f",
		},
		"cloudInit": pt.Props{
			"user": "admin", "password": "pä ss$1", "dnsServers": []string{"192.0.2.53", "2001:DB8::53"}, "searchDomains": []string{"a.test", "b.test"},
			"upgradePackages": false, "type": "nocloud",
		},
		"extraConfig": pt.Props{"migrate_downtime": "0.5", "reboot": "0", "startdate": "2006-06-17"},
	}
}

func TestProxmoxEveryAttributeSettlesWhenCreatedAndImported(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		w.up(w.parked(w.everyAttribute()))
		assert.Equal(t, "virtio=BC:24:11:AA:BB:0C,bridge="+w.bridge+",firewall=1,link_down=1,mtu=1400,queues=2,rate=12.5,tag=10,trunks=20-29;30",
			w.config("vm")["net0"])

		other := w.stack("other", map[string]string{"PROXMOX_VE_API_TOKEN": w.token})
		declared, err := other.Import("vm", "virt:proxmox:Vm", w.Get("vm").ID)
		require.NoError(t, err)
		other.RequireSettled(pt.Program{"vm": declared})
	})
}

func TestProxmoxEveryAttributeSettlesWhenAddedAndIsResetWhenDropped(t *testing.T) {
	onProxmox(t, func(t *testing.T, w *pve) {
		bare := pt.Props{"nics": pt.Props{"net0": pt.Props{"bridge": w.bridge}}}
		for slot := range w.everyAttribute()["disks"].(pt.Props) {
			bare = overlaid(bare, pveDisk(slot, pt.Props{"storage": w.storage, "size": "4M"}))
		}
		w.up(w.parked(bare))
		before := w.config("vm")
		w.up(w.parked(w.everyAttribute()))
		w.up(w.parked(bare))

		after := w.config("vm")
		for _, key := range []string{"scsi0", "virtio0", "ide0", "sata0", "boot"} {
			assert.Equal(t, before[key], after[key])
		}
		for _, key := range []string{"net1", "numa0", "vcpus", "startup", "vga", "audio0", "rng0", "usb0", "watchdog", "ciuser", "cipassword", "reboot"} {
			assert.NotContains(t, after, key)
		}
	})
}
