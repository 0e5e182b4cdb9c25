package backupjob

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Args is a BackupJob's inputs.
type Args struct {
	Name *string `pulumi:"name,optional" inId:"true" max:"50" match:"[A-Za-z0-9_:-]+" hint:"A job's name has letters, digits, _ and -" doc:"The job's id. A change replaces the job. Default, at creation only: the resource's name, made safe."`
	Settings
}

// Annotate documents the inputs.
func (a *Args) Annotate(annotator infer.Annotator) { kit.Describe(annotator, a) }

// State is a BackupJob's outputs.
type State struct {
	Name string `pulumi:"name" doc:"The job's id."`
	Settings
	kit.Private
}

// Annotate documents the outputs.
func (s *State) Annotate(a infer.Annotator) { kit.Describe(a, s) }

// Settings are the inputs that are outputs too.
type Settings struct {
	Schedule     string        `pulumi:"schedule" pve:"schedule" max:"128" doc:"When the job runs, in each node's time zone: a calendar event such as 02:00, sat 02:00 or mon..fri 8,20:30."`
	Storage      *string       `pulumi:"storage,optional" pve:"storage" doc:"A storage that takes backups. Default: the one in each node's vzdump.conf, or else local."`
	VMIDs        []int         `pulumi:"vmIds,optional" pve:"vmid" codec:"commas" min:"100" max:"999999999" doc:"The guests to back up. Give one of vmIds, pool and all."`
	Pool         *string       `pulumi:"pool,optional" pve:"pool" doc:"Back up whichever guests are in this pool when the job runs."`
	All          *bool         `pulumi:"all,optional" pve:"all" default:"0" doc:"Back up every guest, except those in exclude."`
	Exclude      []int         `pulumi:"exclude,optional" pve:"exclude" codec:"commas" min:"100" max:"999999999" doc:"The guests that all leaves out."`
	Keep         *Keep         `pulumi:"keep,optional" doc:"Which backups survive a run. It prunes every unprotected backup of the job's guests on its storage, whoever made it. Default: the storage's retention."`
	Mode         *Mode         `pulumi:"mode,optional" pve:"mode" default:"snapshot" doc:"How a running guest is backed up. Default: snapshot."`
	Compression  *Compression  `pulumi:"compression,optional" pve:"compress" codec:"compression" default:"0" doc:"How a backup file is compressed. A backup server ignores it. Default: zstd."`
	Notes        *string       `pulumi:"notes,optional" pve:"notes-template" codec:"template" doc:"The notes of each backup, in which {{guestname}}, {{vmid}}, {{node}} and {{cluster}} are filled in. It needs storage. Default: none."`
	Notification *Notification `pulumi:"notification,optional" doc:"Who hears of each run. Default: the cluster's notification targets."`
	Enabled      *bool         `pulumi:"enabled,optional" pve:"enabled" default:"1" doc:"Whether the job runs. Default: true."`
	RepeatMissed *bool         `pulumi:"repeatMissed,optional" pve:"repeat-missed" default:"0" doc:"Make up for a run that a node missed while it was down. Default: false."`
	Comment      *string       `pulumi:"comment,optional" pve:"comment" max:"512" doc:"The job's comment, on one line. Default: none."`
}

// Keep is a retention.
type Keep struct {
	All     *bool `pulumi:"all,optional" pve:"prune-backups.keep-all" default:"0" doc:"Prune nothing, whatever the storage's retention. It stands alone."`
	Last    *int  `pulumi:"last,optional" pve:"prune-backups.keep-last" default:"0" min:"0" doc:"Keep so many of the newest backups."`
	Hourly  *int  `pulumi:"hourly,optional" pve:"prune-backups.keep-hourly" default:"0" min:"0" doc:"Keep the newest backup of so many further hours."`
	Daily   *int  `pulumi:"daily,optional" pve:"prune-backups.keep-daily" default:"0" min:"0" doc:"Keep the newest backup of so many further days."`
	Weekly  *int  `pulumi:"weekly,optional" pve:"prune-backups.keep-weekly" default:"0" min:"0" doc:"Keep the newest backup of so many further weeks."`
	Monthly *int  `pulumi:"monthly,optional" pve:"prune-backups.keep-monthly" default:"0" min:"0" doc:"Keep the newest backup of so many further months."`
	Yearly  *int  `pulumi:"yearly,optional" pve:"prune-backups.keep-yearly" default:"0" min:"0" doc:"Keep the newest backup of so many further years."`
}

func (k *Keep) Annotate(a infer.Annotator) {
	kit.Name(a, k, platform.Module, "BackupJobKeep", "A retention. Each count chooses among the backups that those before it have left.")
}

// Notification says who hears of a run.
type Notification struct {
	Mode   *NotificationMode `pulumi:"mode,optional" pve:"notification-mode" default:"auto" doc:"Which way a run is reported. Default: auto."`
	MailTo []string          `pulumi:"mailTo,optional" pve:"mailto" codec:"commas" match:"[\\w+~-]+(\\.[\\w+~-]+)*(@[A-Za-z0-9-]+(\\.[A-Za-z0-9-]+)*)?" hint:"List each address or user name by itself, such as ops@example.com" doc:"The addresses, or users of the node, that are sent mail directly."`
	MailOn *MailOn           `pulumi:"mailOn,optional" pve:"mailnotification" default:"always" doc:"After which runs mailTo gets mail. Default: always."`
}

func (n *Notification) Annotate(a infer.Annotator) {
	kit.Name(a, n, platform.Module, "BackupJobNotification", "Who hears of a backup job's runs.")
}

// The enums of a BackupJob.
type (
	Mode             string
	Compression      string
	NotificationMode string
	MailOn           string
)

const modeNotificationSystem NotificationMode = "notification-system"

func (Mode) Values() []infer.EnumValue[Mode] {
	return kit.Enum[Mode]("snapshot: The guest keeps running.", "suspend: The guest is paused for a while.",
		"stop: The guest is shut down, and started again.")
}

func (e *Mode) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "BackupJobMode", "How a job backs up a running guest.")
}

func (Compression) Values() []infer.EnumValue[Compression] {
	return kit.Enum[Compression]("zstd", "gzip", "lzo", "none")
}

func (e *Compression) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "BackupJobCompression", "How a job compresses its backup files.")
}

func (NotificationMode) Values() []infer.EnumValue[NotificationMode] {
	return kit.Enum[NotificationMode]("auto: Mail to mailTo if there is any, and else the notification system.",
		"LegacySendmail=legacy-sendmail: Only mail to mailTo.",
		"NotificationSystem=notification-system: The matchers and targets under Datacenter > Notifications.")
}

func (e *NotificationMode) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "BackupJobNotificationMode", "Which way a job reports its runs.")
}

func (MailOn) Values() []infer.EnumValue[MailOn] { return kit.Enum[MailOn]("always", "failure") }

func (e *MailOn) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "BackupJobNotificationMailOn", "After which runs a job sends mail.")
}
