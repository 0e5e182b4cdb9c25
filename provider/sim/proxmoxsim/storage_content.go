package proxmoxsim

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/storagetype"
)

// scan is the start of every listing of a storage's disks.
func (ops volumeOps) scan(st *store) {
	ops.activate(st)
	failure := st.traits.Texts.ListWhileFreeing
	dieIf(failure != "" && st.freeing && ops.cluster.faults[RBDListingRace], "%s", failure)
}

func (api storageAPI) listContent() any {
	st := api.cluster.storages.storeOn(api.call.node, api.call.args["storage"])
	api.call.volumes().scan(st)
	// A file storage probes each image that it has found, and fails on one that was freed during the request.
	if gone := st.lastFreed; gone != nil && st.traits.Files && gone.content == "images" && api.cluster.since(st.freedAt) < api.cluster.timings.Request {
		dieIf(cmp.Or(api.call.vmid, gone.owner) == gone.owner && cmp.Or(api.call.args["content"], "images") == "images",
			"qemu-img: Could not open '%[1]s': Could not open '%[1]s': No such file or directory", gone.path())
	}
	rows := []object{}
	for _, vol := range st.matching(api.lists) {
		switch vol.content {
		case "images":
			rows = append(rows, api.diskRow(vol))
		case "backup":
			rows = append(rows, vol.backupRow())
		default:
			rows = append(rows, object{"volid": vol.id(), "content": vol.content, "format": vol.format, "size": vol.size, "ctime": vol.created.Unix()})
		}
	}
	return rows
}

// lists applies the filters of a listing. The vmid filter lets snippets and files to import through (list_volumes in Plugin.pm).
func (api storageAPI) lists(vol *volume) bool {
	passes := cmp.Or(api.call.vmid, vol.owner) == vol.owner || vol.content == "snippets" || vol.content == "import"
	content := api.contentOf(vol)
	return passes && vol.store.holds(content) && cmp.Or(api.call.args["content"], content) == content &&
		try(func() { api.call.needVolume(vol) }) == nil
}

// contentOf goes by the guest that has a disk's VMID now. So a storage for containers alone lists no orphan.
func (api storageAPI) contentOf(vol *volume) string {
	if owner := api.cluster.vms[vol.owner]; vol.content == "images" && owner != nil && owner.container {
		return "rootdir"
	}
	return vol.content
}

func (api storageAPI) diskRow(vol *volume) object {
	row := object{"volid": vol.id(), "content": api.contentOf(vol), "format": vol.format, "size": vol.size, "vmid": vol.owner}
	reports := vol.store.traits.Reports
	if reports.TimeAsText {
		row["ctime"] = strconv.FormatInt(vol.created.Unix(), 10)
	} else if reports.ListsTime {
		row["ctime"] = vol.created.Unix()
	}
	if reports.ListsUsed {
		row["used"], row["parent"] = vol.written, nil
		if vol.base != nil {
			row["parent"] = "../" + vol.base.name
		}
	}
	if reports.ListsName {
		row["name"], row["parent"] = vol.name, nil
		if vol.base != nil {
			row["parent"] = vol.base.name + "@__base__"
		}
	}
	if vol.store.hasLUNs() {
		var channel, id, lun int
		_, _ = fmt.Sscanf(vol.name, "%d.%d.%d.", &channel, &id, &lun)
		row["channel"], row["id"], row["lun"] = channel, id, lun
	}
	if api.unreadable(vol) {
		delete(row, "size")
		if api.cluster.version >= 902 {
			row["approximate-size"] = vol.reserved(vol.size)
		}
	}
	return row
}

// deactivateVolumes is what the end of a VM's QEMU does to its logical volumes.
func (c *Cluster) deactivateVolumes(v *vm) {
	for _, d := range v.conf.Drives() {
		if vol := c.storages.lookUp(v.node, d.File()); vol != nil {
			vol.activeOn = nil
		}
	}
}

// unreadable reports whether a volume's size is inside a logical volume that no VM on this node runs with.
func (api storageAPI) unreadable(vol *volume) bool {
	return vol.inChain() && !slices.ContainsFunc(sortedValues(api.cluster.vms), func(v *vm) bool {
		return v.node == api.call.node && v.running() && v.conf.Attaches(vol.id(), "")
	})
}

func (api storageAPI) showContent() any {
	named := api.namedVolume()
	api.call.needVolume(named)
	api.call.volumes().activate(named.store)
	vol := named.actual()
	// The call activates no volume (API2/Storage/Content.pm), and without a device there is no image to read.
	dieIf(named.inChain() && (vol == nil || (vol.activeOn != api.call.node && api.unreadable(vol))), "%s", named.fillIn(storagetype.NoFormat))
	dieIf(vol == nil, "%s", named.fillIn(named.store.traits.Texts.SizeOfMissing))
	row := object{"path": named.path(), "format": named.format, "size": vol.logicalSize(), "used": 0}
	if named.format == "iso" {
		row["format"] = "raw"
	}
	if vol.archive != nil {
		vol.addBackupAttributes(row)
	}
	if vol.content != "images" {
		row["used"] = vol.size
	} else if vol.store.traits.Reports.KnowsUsed {
		row["used"] = vol.written
	}
	return row
}
