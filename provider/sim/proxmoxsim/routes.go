package proxmoxsim

import (
	"cmp"
	"strings"
	"sync"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

var (
	routeTable = map[string][]*route{}
	routesOnce sync.Once
)

// routes returns the endpoints by method.
func routes() map[string][]*route {
	routesOnce.Do(func() {
		addClusterRoutes()
		addAccessRoutes()
		addMappingRoutes()
		addClusterFirewallRoutes()
		addSDNRoutes()
		addStorageRoutes()
		addBackupRoutes()
		addVMRoutes()
		addDeviceRoutes()
		addContainerRoutes()
		addTemplateRoutes()
		addGuestRoutes("VM")
		addGuestRoutes("CT")
		addHARoutes()
		addReplicationRoutes()
		addBackupJobRoutes()
	})
	return routeTable
}

var (
	pathVariables = config.Settings{"vmid": "vmid", "node": "node", "storage": "storage", "snapname": "configid", "pos": "int[0..]", "tokenid": "token-name"}
	pathPrefixes  = strings.NewReplacer("NODE", "/nodes/{node}", "VM", "/nodes/{node}/qemu/{vmid}", "CT", "/nodes/{node}/lxc/{vmid}",
		"STORE", "/nodes/{node}/storage/{storage}")
)

// open adds an endpoint that the proxy answers itself, and protected one that needs a worker.
// See ParseSchema for the notation of params.
func open(endpoint, needs, params string, handler func(*call) any) *route {
	method, path, _ := strings.Cut(pathPrefixes.Replace(endpoint), " ")
	rt := &route{path: path, segments: strings.Split(path[1:], "/"), needs: strings.Fields(needs), handler: handler}
	if strings.HasPrefix(needs, "VM.") {
		rt.needs = append([]string{"/vms/{vmid}"}, rt.needs...)
	}
	for _, segment := range rt.segments {
		if name := strings.Trim(segment, "{}"); name != segment {
			params += " " + name + ":" + cmp.Or(pathVariables[name], "str")
		}
	}
	rt.params = config.ParseSchema(params)
	routeTable[method] = append(routeTable[method], rt)
	return rt
}

func protected(endpoint, needs, params string, handler func(*call) any) {
	open(endpoint, needs, params, handler).protected = true
}

func addClusterRoutes() {
	open("GET /version", "", "", showVersion)
	open("GET NODE/version", "", "", showVersion)
	open("GET /nodes", "", "", listNodes)
	open("GET /cluster/resources", "", "type:(vm|storage|node|sdn)", listResources)
	open("GET /cluster/nextid", "", "vmid:vmid", nextID)
	protected("GET /cluster/status", "/ Sys.Audit", "", clusterStatus)
	open("GET /cluster/options", "", "", showOptions)
	protected("PUT /cluster/options", "/ Sys.Modify", "tag-style:tag-style delete:(tag-style)", setOptions)
	open("GET NODE/certificates/info", "", "", listCertificates)
	open("GET NODE/status", "/nodes/{node} Sys.Audit", "", nodeStatus)
	open("GET NODE/network", "", "type:(bridge|bond|eth|alias|vlan|OVSBridge|OVSBond|OVSPort|OVSIntPort|vnet|any_bridge|any_local_bridge|include_sdn)", listNetwork)
	open("GET NODE/tasks", "", `errors:bool limit:int[0..] since:int source:(archive|active|all) start:int[0..]
		statusfilter:str typefilter:str until:int userfilter:str vmid:vmid`, listTasks)
	protected("GET NODE/tasks/{upid}/status", "", "", taskStatus)
	protected("GET NODE/tasks/{upid}/log", "", "limit:int[0..] start:int[0..]", taskLog)
	protected("DELETE NODE/tasks/{upid}", "", "", stopTask)

	const members = "allow-move:bool comment:str delete:bool storage:str vms:str"
	open("GET /pools", "", "poolid:pool type:(qemu|lxc|storage)", listPools)
	open("GET /pools/{poolid}", "", "type:(qemu|lxc|storage)", showPool)
	protected("POST /pools", "", "!poolid:pool comment:str", createPool)
	protected("PUT /pools", "", "!poolid:pool "+members, updatePool)
	protected("PUT /pools/{poolid}", "", members, updatePool)
	protected("DELETE /pools", "", "!poolid:pool", deletePool)
	protected("DELETE /pools/{poolid}", "", "", deletePool)
}

func addVMRoutes() {
	const (
		anyConfig = "VM.Config.Disk VM.Config.CDROM VM.Config.CPU VM.Config.Memory VM.Config.Network VM.Config.HWType VM.Config.Options VM.Config.Cloudinit"
		update    = " delete:list revert:list digest:str<40 force:bool skiplock:bool"
		format    = " format:(raw|qcow2|vmdk) bwlimit:int[0..] storage:storage"
		power     = "VM.PowerMgmt"
	)
	options := config.OptionParams()
	protected("GET NODE/qemu", "", "full:bool", listVMs)
	protected("POST NODE/qemu", "", options+` !vmid:vmid bwlimit:int[0..] pool:pool start:bool storage:storage
		archive:str<255 force:bool unique:bool ha-managed@9.1:bool import-working-storage@8.3:storage`, createVM)
	open("GET VM", "", "", vmIndex)
	protected("DELETE VM", "VM.Allocate", "destroy-unreferenced-disks:bool purge:bool skiplock:bool", destroyVM)
	protected("POST VM/clone", "VM.Clone", "!newid:vmid description:str full:bool name:dns pool:pool snapname:configid target:node"+format, cloneVM)
	protected("POST VM/template", "VM.Allocate", "disk:drive-key", makeTemplate)
	protected("PUT VM/config", anyConfig, options+update, updateConfig)
	protected("POST VM/config", anyConfig, options+update+" background_delay:int[1..30] import-working-storage@8.3:storage", updateConfig)
	protected("PUT VM/unlink", "VM.Config.Disk", "!idlist:str force:bool", unlink)
	protected("PUT VM/resize", "VM.Config.Disk", "!disk:drive-key !size:new-size digest:str<40 skiplock:bool", resize)
	protected("POST VM/move_disk", "VM.Config.Disk", `!disk:volume-key delete:bool digest:str<40
		target-digest:str<40 target-disk:volume-key target-vmid:vmid`+format, moveDisk)
	protected("GET VM/migrate", "VM.Migrate", "target:node", migrationPreconditions)
	protected("POST VM/migrate", "VM.Migrate", `!target:node bwlimit:int[0..] force:bool migration_network:str online:bool
		migration_type:(secure|insecure) targetstorage:str with-local-disks:bool with-conntrack-state@9.0:bool`, migrateVM)

	protected("POST VM/status/start", power, "skiplock:bool timeout:int[0..]", startVM)
	protected("POST VM/status/stop", power, "keepActive:bool overrule-shutdown:bool skiplock:bool timeout:int[0..]", stopVM)
	protected("POST VM/status/shutdown", power, "forceStop:bool keepActive:bool skiplock:bool timeout:int[0..]", shutdownVM)
	protected("POST VM/status/reboot", power, "timeout:int[0..]", rebootVM)
	protected("POST VM/status/reset", power, "skiplock:bool", resetVM)
	protected("POST VM/status/suspend", power, "skiplock:bool statestorage:storage todisk:bool", suspendVM)
	protected("POST VM/status/resume", power, "nocheck:bool skiplock:bool", resumeVM)
}

func addDeviceRoutes() {
	open("GET VM/cloudinit", "VM.Audit", "", showCloudInit)
	protected("PUT VM/cloudinit", "VM.Config.Cloudinit", "", regenerateCloudInit)
	open("GET VM/cloudinit/dump", "VM.Audit", "!type:(user|network|meta)", dumpCloudInit)

	protected("POST VM/agent/ping", "", "", agentPing)
	protected("GET VM/agent/network-get-interfaces", "", "", agentInterfaces)
	protected("POST VM/agent/exec", "", "!command:list input-data:str<65536", agentExec)
	protected("GET VM/agent/exec-status", "", "!pid:int", agentExecStatus)
	protected("GET VM/agent/file-read", "", "!file:str", agentFileRead)

	protected("POST VM/snapshot", "VM.Snapshot", "!snapname:configid description:str vmstate:bool", createSnapshot)
}

// addGuestRoutes adds what is the same below a VM and a container.
func addGuestRoutes(guest string) {
	open("GET "+guest+"/config", "VM.Audit", "current:bool snapshot:configid", showConfig)
	open("GET "+guest+"/pending", "VM.Audit", "", showPending)
	protected("GET "+guest+"/feature", "VM.Audit", "!feature:(snapshot|clone|copy) snapname:configid", showFeature)
	protected("GET "+guest+"/status/current", "VM.Audit", "", showStatus)

	protected("GET "+guest+"/snapshot", "VM.Audit", "", listSnapshots)
	protected("DELETE "+guest+"/snapshot/{snapname}", "VM.Snapshot", "force:bool", deleteSnapshot)
	open("GET "+guest+"/snapshot/{snapname}/config", "VM.Snapshot VM.Snapshot.Rollback VM.Audit", "", showSnapshot)
	protected("PUT "+guest+"/snapshot/{snapname}/config", "VM.Snapshot", "description:str", updateSnapshot)
	protected("POST "+guest+"/snapshot/{snapname}/rollback", "VM.Snapshot VM.Snapshot.Rollback", "start:bool", rollbackSnapshot)

	addFirewallRoutes(guest+"/firewall", "VM.Audit", "VM.Config.Network", "dhcp:bool enable:bool ipfilter:bool macfilter:bool ndp:bool radv:bool"+
		logLevels+policies)
}
