package proxmox_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// A fieldProgram uses the attributes of a kind of program that people run with other providers.
type fieldProgram struct {
	program
	// config is part of what the subject's VM must have.
	config []string
	// The input at path then gets the value, after which the probe shows want, and the VM has started so many times.
	path        string
	value       any
	probe, want string
	boots       int
}

func outputOf(name, output string) pt.Ref { return pt.Ref{Resource: name, Output: output} }

func cloudImage(inputs props) pt.Resource {
	return pt.Resource{Type: "virt:proxmox:Image", Inputs: mergedInputs(props{"storage": "nas1"}, inputs)}
}

func tunedDisk(inputs props) props {
	return mergedInputs(props{"storage": "local-lvm", "size": "20G", "format": "raw", "iothread": true, "discard": true, "ssd": true}, inputs)
}

func staticNIC(host int, inputs props) props {
	return props{"net0": mergedInputs(props{"bridge": "vmbr0", "ipv4": fmt.Sprintf("192.168.1.%d/24", host), "gateway4": "192.168.1.1"}, inputs)}
}

var (
	sized     = props{"cores": 4, "memory": "8G", "agent": true, "cpuType": "host"}
	uefi      = props{"machine": "q35", "bios": "ovmf", "efiDisk": props{"storage": "local-lvm", "type": "4m"}, "tpm": props{"version": "v2.0"}}
	fromImage = props{"image": outputOf("image", "volume")}
)

func talosWithAGPU(t *testing.T, w *world) fieldProgram {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(imageRaw)
	require.NoError(t, errors.Join(err, packer.Close()))
	w.web = http.NewFileTransportFS(fstest.MapFS{"nocloud-amd64.raw.gz": {Data: packed.Bytes()}})
	return fieldProgram{program{
		"image": cloudImage(props{"url": imageSite + "nocloud-amd64.raw.gz"}),
		"claim": {Type: diskToken, Inputs: props{"storage": "cephpool", "size": "4G"}},
		subject: vm(sized, props{
			"vmId": 800, "node": "pve2", "description": "Control plane", "tags": list{"k8s", "control-plane"}, "onBoot": true,
			"machine": "q35", "bios": "seabios", "osType": "l26", "scsiController": "virtio-scsi-single", "bootOrder": list{"scsi0"},
			"disks": props{"scsi0": tunedDisk(mergedInputs(fromImage, props{"cache": "writethrough"}))},
			"nics":  staticNIC(100, props{"mac": "BC:24:11:2E:C8:00"}), "cloudInit": props{"storage": "local-lvm", "dnsServers": list{"192.168.1.1"}},
			"pciDevices": props{"hostpci0": props{"mapping": "one", "pcie": true, "romBar": true, "primaryGpu": false}},
		}),
	}, []string{"hostpci0", "mapping=one,pcie=1", "boot", "order=scsi0"}, "memory", "12G", "memory", "12288", 2}
}

func talosFromAnUpload(t *testing.T, _ *world) fieldProgram {
	return fieldProgram{program{
		"image": cloudImage(props{"file": imageAsset(t, "talos.qcow2", imageQcow2)}),
		subject: vm(sized, uefi, props{
			"tags": list{"talos", "worker"}, "destroyMode": "stop", "vga": props{"type": "qxl"}, "nics": staticNIC(20, nil),
			"disks": props{"scsi0": tunedDisk(fromImage), "scsi1": tunedDisk(props{"size": "60G"})},
		}),
	}, []string{"bios", "ovmf", "vga", "qxl"}, "disks.scsi1.size", "80G", "scsi1.size", "80G", 1}
}

func kubernetesUnderHA(*testing.T, *world) fieldProgram {
	node := func(host int, node string) pt.Resource {
		return vm(sized, props{
			"clone": props{"vmId": 9000}, "node": node, "vmId": 1000 + host, "pool": outputOf("pool", "name"), "tags": list{"k8s"}, "numa": true,
			"disks": props{"scsi0": props{"size": "30G", "cache": "none", "aio": "io_uring", "backup": false, "discard": true}}, "vga": props{"memory": "16M"},
			"nics":      staticNIC(host, props{"vlan": 10, "firewall": true, "ipv6": fmt.Sprintf("fd00::%d/64", host), "gateway6": "fd00::1"}),
			"cloudInit": props{"user": "k8s", "password": "correct horse", "sshKeys": list{aliceKey, bobKey}, "searchDomains": list{"lan"}},
			"ha":        props{"state": "started", "nodes": list{"pve1", "pve2", "pve3"}}, "restartGroup": "k8s",
			"firewall": props{"enabled": true, "inputPolicy": "DROP", "dhcp": false, "ndp": true, "rules": list{
				props{"action": "ACCEPT", "protocol": "tcp", "destinationPort": 6443, "source": "192.168.1.0/24", "comment": "API server"},
				props{"action": "ACCEPT", "macro": "SSH", "logLevel": "info"},
			}},
		})
	}
	return fieldProgram{program{
		"pool": poolOf(props{"name": "alpha", "comment": "Kubernetes"}), subject: node(11, "pve2"),
		"gpu": vm(node(12, "pve3").Inputs, props{
			"pciDevices": props{"hostpci0": props{"mapping": "two"}}, "usbDevices": props{"usb0": props{"mapping": "one", "usb3": true}},
		}),
	}, []string{"numa", "1", "ipconfig0", "gw=192.168.1.1,gw6=fd00::1,ip=192.168.1.11/24,ip6=fd00::11/64"}, "node", "pve3", "vm:node", "pve3", 1}
}

func k3sFromATemplate(*testing.T, *world) fieldProgram {
	return fieldProgram{program{subject: vm(sized, props{
		"name": "k3s-master-0", "clone": props{"name": "debian-12"}, "node": "pve1", "pool": "red", "sockets": 1, "waitFor": "cloudInit",
		"disks":     props{"scsi0": props{"storage": "local-lvm", "size": "20G"}},
		"nics":      staticNIC(30, props{"mac": "02:00:00:00:00:30", "vlan": 20, "firewall": true, "linkDown": false, "queues": 0, "rateLimit": 0}),
		"cloudInit": props{"user": "k3s", "sshKeys": list{aliceKey + "\n"}, "dnsServers": list{"192.168.1.1"}},
	})}, []string{"net0", "virtio=02:00:00:00:00:30,bridge=vmbr0,firewall=1,tag=20", "ciuser", "k3s"}, "pool", "blue", "vm:pool", "blue", 1}
}

func templateFromAnImage(*testing.T, *world) fieldProgram {
	const snippet = "nas1:snippets/one.yaml"
	return fieldProgram{program{
		"image": cloudImage(props{"url": "https://images.test/noble.qcow2", "checksum": fmt.Sprintf("sha256:%064d", 7)}),
		subject: vm(sized, props{
			"vmId": 8024, "isTemplate": true, "description": "Base image", "tags": list{"template"}, "balloon": "1G",
			"machine": "q35", "bios": "ovmf", "efiDisk": props{"format": "raw", "preEnrolledKeys": true},
			"disks":     props{"scsi0": tunedDisk(mergedInputs(fromImage, props{"cache": "writeback"}))},
			"cloudInit": props{"slot": "ide2", "type": "nocloud", "snippets": props{"userData": snippet, "vendorData": snippet, "networkConfig": snippet, "metaData": snippet}},
		}),
	}, []string{"template", "1", "balloon", "1024"}, "cores", 2, "cores", "2", 0}
}

func virtualGPUWithUserData(*testing.T, *world) fieldProgram {
	return fieldProgram{program{
		"image": cloudImage(props{"url": "https://images.test/debian.qcow2"}),
		subject: vm(sized, uefi, props{
			"node": "pve1", "balloon": "2G", "waitFor": "ipv4", "serialPorts": props{"serial0": props{}}, "tags": list{"media"},
			"disks": props{"virtio0": props{"storage": "cephpool", "size": "32G", "iothread": true, "image": fromImage["image"]}},
			"nics":  props{"net0": props{"bridge": "vmbr0", "ipv4": "dhcp"}}, "ha": props{"nodes": list{"pve1:2", "pve2:1"}},
			"pciDevices": props{"hostpci0": props{"mapping": "one", "mdev": "i915-GVTg_V5_4", "pcie": true}},
			"cloudInit":  props{"userData": "#cloud-config\npackages: [qemu-guest-agent]\n"},
		}),
	}, []string{"hostpci0", "mapping=one,mdev=i915-GVTg_V5_4,pcie=1", "serial0", "socket"}, "pciDevices.hostpci0.mdev", "i915-GVTg_V5_8", "hostpci0.mdev", "i915-GVTg_V5_8", 2}
}

func linkedWindowsClone(_ *testing.T, w *world) fieldProgram {
	require.NoError(w.t, w.cluster.AddVM(sim.VMSpec{ID: 9100, Template: true, Config: pairs(
		"name", "windows-2022", "tags", "template;windows-2022", "ostype", "win11", "machine", "q35", "scsi0", "cephpool:60", "net0", "virtio,bridge=vmbr0")}))
	w.keep()
	template := w.invoke("getVms", props{"tags": list{"windows-2022", "template"}})["vms"].(list)[0].(props)
	return fieldProgram{program{subject: vm(sized, props{
		"clone": props{"vmId": template["vmId"], "linked": true}, "tags": list{"windows-2022", "example"}, "waitFor": "ipv4",
		"disks": props{"scsi0": props{"size": "64G", "iothread": true, "ssd": true, "discard": true}, "scsi1": tunedDisk(props{"size": "6G"})},
		"cloudInit": props{"userData": "Content-Type: multipart/mixed; boundary=\"part\"\nMIME-Version: 1.0\n\n--part\n" +
			"Content-Type: text/cloud-config\n\n#cloud-config\ntimezone: UTC\n--part\nContent-Type: text/x-shellscript\n\n#ps1_sysnative\nGet-Disk\n--part--\n"},
	})}, []string{"ostype", "win11", "tags", "example;windows-2022"}, "disks.scsi1.storage", "cephpool", "scsi1.size", "6G", 1}
}

func windowsDesktop(*testing.T, *world) fieldProgram {
	return fieldProgram{program{subject: vm(sized, uefi, props{
		"vmId": 250, "osType": "win11", "onBoot": false, "audio": props{"device": "ich9-intel-hda", "driver": "spice"}, "vga": props{"type": "qxl", "memory": "128M"},
		"disks": props{"scsi0": tunedDisk(props{"size": "100G"})}, "nics": props{"net0": props{"bridge": "vmbr0", "firewall": true}},
	})}, []string{"audio0", "device=ich9-intel-hda", "vga", "qxl,memory=128"}, "cores", 8, "cores", "8", 2}
}

func cloneThatNeverRestarts(_ *testing.T, w *world) fieldProgram {
	template := w.invoke("getVm", props{"name": "debian-12"})
	return fieldProgram{program{subject: vm(sized, props{
		"clone": props{"vmId": template["vmId"]}, "nodes": list{"pve2", "pve3"}, "restart": "never", "tags": list{"app"},
		"disks": props{"scsi0": props{"size": "32G", "format": "raw"}}, "nics": staticNIC(40, props{"vlan": 30}),
		"cloudInit": props{"dnsServers": list{"192.168.1.2", "192.168.1.3"}, "searchDomains": list{"corp"}},
	})}, []string{"nameserver", "192.168.1.2 192.168.1.3", "searchdomain", "corp"}, "memory", "16G", "memory", "8192", 1}
}

func TestProgramsFromTheFieldNeedNoExtraConfig(t *testing.T) {
	for name, build := range map[string]func(*testing.T, *world) fieldProgram{
		"Talos with a GPU": talosWithAGPU, "Talos from an upload": talosFromAnUpload, "Kubernetes under HA": kubernetesUnderHA,
		"k3s from a template": k3sFromATemplate, "a template from an image": templateFromAnImage, "a vGPU with user data": virtualGPUWithUserData,
		"a linked Windows clone": linkedWindowsClone, "a Windows desktop": windowsDesktop, "a clone that never restarts": cloneThatNeverRestarts,
	} {
		for _, version := range []string{"8.4", "9.1"} {
			t.Run(name+" on "+version, func(t *testing.T) {
				t.Parallel()
				simulate(t, stocked(version), func(w *world) {
					f := build(w.t.(*testing.T), w)
					w.up(f.program)
					assert.Subset(w.t, w.vm(subject).Config, pairs(f.config...))

					changed := maps.Clone(f.program)
					changed[subject] = vm(withInput(f.program[subject].Inputs, f.path, f.value))
					assert.Equal(w.t, map[string]string{subject: "update"}, w.up(changed).Ops)
					assert.Equal(w.t, f.want, w.probe(f.probe))
					assert.Equal(w.t, f.boots, w.vm(subject).Boots)
					w.end(changed)
				})
			})
		}
	}
}
