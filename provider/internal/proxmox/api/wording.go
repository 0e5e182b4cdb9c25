package api

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Proxmox has no error codes: nearly every failure is a 500 with a sentence. This file
// is the one place that knows those sentences, so that a change of wording is mended here.

// A Reason is a kind of failure, known by the server's words.
type Reason struct{ words *regexp.Regexp }

func reason(pattern string) Reason { return Reason{regexp.MustCompile(pattern)} }

// Is reports whether err is the server's, and has any of the reasons.
func Is(err error, reasons ...Reason) bool {
	apiErr, ok := errors.AsType[*Error](err)
	return ok && slices.ContainsFunc(reasons, func(r Reason) bool { return r.words.MatchString(apiErr.message) })
}

// Reasons for which any request can fail.
var (
	AlreadyExists = reason(`already exists`)
	DoesNotExist  = reason(`does not exist`)
	// AlreadyTemplate answers the conversion of a container that is one.
	AlreadyTemplate = reason(`can't convert a template to a template`)
	// WorkerKilled is the exit status of a task that ended without one.
	WorkerKilled = reason(`unexpected status`)

	permissionDenied = reason(`Permission check failed`)
	onlyRoot         = reason(`(?i)only root|only allowed for root@pam`)
	configMissing    = reason(`Configuration file '[^']*' does not exist|unable to find configuration file for VM`)
	locked           = reason(`can't lock file '[^']*' - got timeout|got lock request timeout|(?:VM|CT) is locked \(|file change[d]? by other user`)
	noQuorum         = reason(`no quorum`)
	nodesDistrust    = reason(`SSL|certificate`)
	// A daemon forgets who sent a request if it serves another one while the body is still arriving.
	outcomeLost = reason(`got no worker upid|user name not set`)
)

// Reasons that concern a guest.
var (
	AlreadyRunning = reason(`already running`)
	NotRunning     = reason(`(?:VM|CT) \d+ not running`)
	// RunningAtDestroy is the refusal to delete a guest that runs.
	RunningAtDestroy = reason(`is running - destroy failed|- container is running`)
	// StillUnderHA and StillReplicated are the refusals to delete a guest without purge.
	StillUnderHA        = reason(`used in HA resources and purge parameter not set`)
	StillReplicated     = reason(`There is a replication job`)
	ShutdownIgnored     = reason(`powerdown failed|container did not stop`)
	TaskInterrupted     = reason(`received interrupt`)
	HotplugFailed       = reason(`hotplug problem`)
	MountFailed         = reason(`unable to hotplug mp\d`)
	TimedOut            = reason(`got timeout|got lock request timeout`)
	MigrationProblems   = reason(`migration problems`)
	SnapshotNameUsed    = reason(`already used`)
	SnapshotMissing     = reason(`snapshot '[^']*' does not exist`)
	SnapshotDeleteTask  = reason(`task (?:qm|vz)delsnapshot`)
	MembershipUnchanged = reason(`already a pool member|not a pool member`)
	PoolMissing         = reason(`pool '[^']*' does not exist`)
	HAResourceMissing   = reason(`no such resource`)
	HAResourceExists    = reason(`already defined`)
	NotUnderHA          = reason(`not HA managed`)
	AgentNotConfigured  = reason(`No QEMU guest agent configured`)
	// AgentMayNotRead and AgentFileMissing are the guest's own words, which the server passes on.
	AgentMayNotRead  = reason(`disabled|not allowed|Permission denied`)
	AgentFileMissing = reason(`No such file`)
)

// Reasons that concern storages and their volumes.
var (
	StorageMissing   = reason(`storage '[^']*' does not exist`)
	StorageDisabled  = reason(`storage '[^']*' is disabled`)
	StorageNotOnNode = reason(`is not available on node`)
	// VolumeVanished is the failure of a listing that has met a volume in the moment when it was freed.
	VolumeVanished   = reason(`(?:Could not open|listing images failed).*No such file or directory`)
	VolumeInSnapshot = reason(`still in use \(snapshot`)
	NeedsOtherAIO    = reason(`aio=io_uring`)
	NotQCOW2         = reason(`not in qcow2 format`)
	FileInTheWay     = reason(`refusing to override`)
	ChecksumMismatch = reason(`checksum mismatch`)
	// NetworkFailed is wget's exit code for a failure of the network.
	NetworkFailed  = reason(`exit code 4`)
	DownloadFailed = reason(`download failed`)
	// URLDead leaves out the words after a status, which are the web server's own.
	URLDead = reason(`response: '404|response: '410|Can't connect`)

	badRequest    = reason(`bad request`)
	fileNotCopied = reason(`import failed`)
	// PullFailed is the failure of the tool with which a node fetches an OCI image.
	PullFailed = reason(`skopeo`)
)

// Reasons that concern the cluster's configuration.
var (
	ObjectExists  = reason(`already (?:exists|defined)`)
	ObjectMissing = reason(`does not exist|no such (?:user|token|security group|IPSet|ha rule)|mapping '[^']*' not found`)
	SDNLocked     = reason(`invalid lock token`)
)

// Reasons that concern backups.
var (
	TooManyProtected = reason(`number of protected backups per guest is limited`)
	RetentionFull    = reason(`There is a max backup limit`)
)

var archiveLine = regexp.MustCompile(`creating (?:vzdump archive '.*/([^/]+)|Proxmox Backup Server archive '(.+))'$`)

var missingPrivilege = regexp.MustCompile(`Permission check failed \((/[^,]*), ([^)]+)\)`)

// A TaskLog is the lines that a task has written.
type TaskLog []string

// Mentions reports whether the log has a text of ours, such as the name of a file.
func (l TaskLog) Mentions(text string) bool {
	return slices.ContainsFunc(l, func(line string) bool { return strings.Contains(line, text) })
}

// MovedFrom returns the volume that a qmmove task has copied out of a slot, or "" if it moved another slot.
func (l TaskLog) MovedFrom(slot string) string {
	for _, line := range l {
		if _, volume, found := strings.Cut(line, "of drive "+slot+" ("); found {
			volume, _, _ = strings.Cut(volume, ")")
			return volume
		}
	}
	return ""
}

// Archive returns the name in its storage of the backup that a vzdump task has begun, such as "backup/vm/100/…", or "".
func (l TaskLog) Archive() string {
	for _, line := range l {
		if m := archiveLine.FindStringSubmatch(line); m != nil {
			return "backup/" + m[1] + m[2]
		}
	}
	return ""
}

// LostNotes reports whether a vzdump task has failed to write the notes of its backup, which does not fail the task.
func (l TaskLog) LostNotes() bool { return l.Mentions("unable to add notes") }

var allocatedLine = regexp.MustCompile(`^new volume ID is '([^']+)'`)

// Allocated lists the volumes that a restore has made.
func (l TaskLog) Allocated() (volumes []string) {
	for _, line := range l {
		if m := allocatedLine.FindStringSubmatch(line); m != nil {
			volumes = append(volumes, m[1])
		}
	}
	return volumes
}

func (l TaskLog) warnings() []string {
	return slices.DeleteFunc(slices.Clone(l), func(line string) bool { return !strings.Contains(line, "WARN:") })
}

// FileSystemNotGrown reports whether the resize of a container's volume has left its file system as it was, which does not fail the task.
func (l TaskLog) FileSystemNotGrown() bool {
	return l.Mentions("Failed to update the container's filesystem")
}

// causes returns the lines that say why a task failed. Some exit statuses, such as "migration aborted", do not.
// The start of a container logs nothing else.
func (l TaskLog) causes(task UPID) []string {
	return slices.DeleteFunc(slices.Clone(l), func(line string) bool {
		isCause := task.Kind() == "vzstart" || strings.Contains(line, "ERROR") || strings.Contains(line, "can't migrate")
		return strings.HasPrefix(line, "TASK ") || !isCause
	})
}

func showsCopying(line string) bool { return strings.Contains(line, "transferred ") }
