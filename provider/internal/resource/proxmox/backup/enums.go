package backup

import (
	"github.com/pulumi/pulumi-go-provider/infer"

	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/proxmox/platform"
)

// Mode is how a running guest is backed up.
type Mode string

// Values lists the choices.
func (Mode) Values() []infer.EnumValue[Mode] {
	return kit.Enum[Mode]("snapshot: The guest runs on. With the guest agent, its file systems are frozen for a moment.",
		"suspend: The guest is paused first.", "stop: The guest is shut down, and started again.")
}

// Annotate names the enum.
func (e *Mode) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "BackupMode", "How a running guest is backed up.")
}

// Compression is how a backup in a file storage is packed.
type Compression string

// Values lists the choices.
func (Compression) Values() []infer.EnumValue[Compression] {
	return kit.Enum[Compression]("zstd: Fast, and small.", "gzip: Slow.", "lzo: Fast, and larger.", "Uncompressed=none: Not packed.")
}

// Annotate names the enum.
func (e *Compression) Annotate(a infer.Annotator) {
	kit.Name(a, e, platform.Module, "BackupCompression", "How a backup in a file storage is packed.")
}

// OnServer returns the server's spelling.
func (e Compression) OnServer() string {
	if e == "none" {
		return "0"
	}
	return string(e)
}
