// Package roles lists the privileges of each Proxmox VE release, and the built-in roles.
package roles

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
)

const commonPrivileges = `Datastore.Allocate Datastore.AllocateSpace Datastore.AllocateTemplate Datastore.Audit Group.Allocate
	Mapping.Audit Mapping.Modify Mapping.Use Permissions.Modify Pool.Allocate Pool.Audit Realm.Allocate Realm.AllocateUser
	SDN.Allocate SDN.Audit SDN.Use Sys.AccessNetwork Sys.Audit Sys.Console Sys.Incoming Sys.Modify Sys.PowerMgmt Sys.Syslog
	User.Modify VM.Allocate VM.Audit VM.Backup VM.Clone VM.Config.CDROM VM.Config.CPU VM.Config.Cloudinit VM.Config.Disk
	VM.Config.HWType VM.Config.Memory VM.Config.Network VM.Config.Options VM.Console VM.Migrate VM.PowerMgmt VM.Snapshot
	VM.Snapshot.Rollback`

// patterns holds, by role, a regular expression for its privileges, since the privileges differ between releases.
var patterns = map[string]string{
	"Administrator": `.*`, "NoAccess": ``, "PVEAuditor": `.*\.Audit`,
	"PVEVMAdmin": `VM\..*`, "PVETemplateUser": `VM\.(Audit|Clone)`,
	"PVEVMUser":         `VM\.(Audit|Backup|Config\.(CDROM|Cloudinit)|Console|PowerMgmt|GuestAgent\.(Audit|File.*))`,
	"PVEDatastoreAdmin": `Datastore\..*`, "PVEDatastoreUser": `Datastore\.(AllocateSpace|Audit)`,
	"PVEPoolAdmin": `Pool\..*`, "PVEPoolUser": `Pool\.Audit`, "PVESDNAdmin": `SDN\..*`, "PVESDNUser": `SDN\.(Audit|Use)`,
	"PVEMappingAdmin": `Mapping\..*`, "PVEMappingUser": `Mapping\.(Audit|Use)`, "PVESysAdmin": `Sys\.(Audit|Console|Syslog)`,
	"PVEUserAdmin": `User\.Modify|Group\.Allocate|Realm\.AllocateUser`,
	"PVEAdmin":     `(VM|Datastore|Pool|SDN|User|Group)\..*|Mapping\.(Audit|Use)|Realm\.AllocateUser|Sys\.(Audit|Console|Syslog)`,
}

var before9, since9 = expand(800), expand(900)

func expand(version config.Release) map[string][]string {
	expanded := map[string][]string{}
	for role, pattern := range patterns {
		inRole := regexp.MustCompile("^(" + pattern + ")$")
		expanded[role] = slices.DeleteFunc(Privileges(version), func(name string) bool { return !inRole.MatchString(name) })
	}
	return expanded
}

// BuiltIn returns the privileges of each role that a release comes with. The caller must not change them.
func BuiltIn(version config.Release) map[string][]string {
	if version < 900 {
		return before9
	}
	return since9
}

// Privileges lists every privilege that a release has.
func Privileges(version config.Release) []string {
	if version < 900 {
		return strings.Fields(commonPrivileges + " VM.Monitor")
	}
	return strings.Fields(commonPrivileges + ` VM.Replicate VM.GuestAgent.Audit VM.GuestAgent.FileRead
		VM.GuestAgent.FileWrite VM.GuestAgent.FileSystemMgmt VM.GuestAgent.Unrestricted`)
}
