package proxmoxsim

import "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"

// containerOps is what a process does to containers. The files ct*.go follow pve-container.
type containerOps struct {
	proc    *proc
	cluster *Cluster
}

func (p *proc) containers() containerOps { return containerOps{p, p.cluster} }

func addContainerRoutes() {
	const (
		anyConfig = "VM.Config.Disk VM.Config.CPU VM.Config.Memory VM.Config.Network VM.Config.Options"
		power     = "VM.PowerMgmt"
	)
	options := config.ContainerParams()
	protected("GET NODE/lxc", "", "", listVMs)
	protected("POST NODE/lxc", "", options+` !vmid:vmid !ostemplate:str<255 bwlimit:num[0..] force:bool ignore-unpack-errors:bool
		password:password pool:pool restore:bool ssh-public-keys:str start:bool storage:storage unique:bool`, createContainer)
	protected("DELETE CT", "VM.Allocate", "destroy-unreferenced-disks:bool force:bool purge:bool", destroyContainer)
	protected("POST CT/clone", "VM.Clone", `!newid:vmid bwlimit:num[0..] description:str full:bool hostname:dns pool:pool
		snapname:configid storage:storage target:node`, cloneContainer)
	protected("POST CT/template", "VM.Allocate", "", makeContainerTemplate)
	protected("PUT CT/config", anyConfig, options+" delete:list revert:list digest:str<40", updateContainer)
	protected("PUT CT/resize", "VM.Config.Disk", "!disk:mount-key !size:new-size digest:str<40", resizeMount)
	protected("POST CT/move_volume", "VM.Config.Disk", `!volume:mounted-key bwlimit:num[0..] delete:bool digest:str<40 storage:storage
		target-digest:str<40 target-vmid:vmid target-volume:mounted-key`, moveMount)
	protected("POST CT/migrate", "VM.Migrate", "!target:node bwlimit:num[0..] online:bool restart:bool target-storage:str timeout:int", migrateContainer)
	protected("POST CT/snapshot", "VM.Snapshot", "!snapname:configid description:str", createSnapshot)
	protected("GET CT/interfaces", "VM.Audit", "", listInterfaces)

	protected("POST CT/status/start", power, "debug:bool skiplock:bool", startContainer)
	protected("POST CT/status/stop", power, "overrule-shutdown:bool skiplock:bool", stopContainer)
	protected("POST CT/status/shutdown", power, "forceStop:bool timeout:int[0..]", shutdownContainer)
	protected("POST CT/status/reboot", power, "timeout:int[0..]", rebootContainer)
}
