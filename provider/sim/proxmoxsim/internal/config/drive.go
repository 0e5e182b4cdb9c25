package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Drive is a parsed drive string.
type Drive struct {
	Key string
	Settings
}

var CloudInitVolume = regexp.MustCompile(`[:/](vm-\d+-)?cloudinit(\.(raw|qcow2|vmdk))?$`)

var NewDisk = regexp.MustCompile(`^([^/:\s]+):(\d+(\.\d+)?)$`)

// ParseDrive reads the value of a drive, an unused disk or vmstate.
func ParseDrive(key, value string) Drive {
	if key == "vmstate" {
		return Drive{key, Settings{"file": value}}
	}
	return Drive{key, ParseAs(Family(key), value)}
}

func (d Drive) File() string      { return d.Settings["file"] }
func (d Drive) IsCloudInit() bool { return CloudInitVolume.MatchString(d.File()) }
func (d Drive) IsCDROM() bool     { return d.Settings["media"] == "cdrom" }
func (d Drive) IsUnused() bool    { return Family(d.Key) == "unused" }

// IsMedium is true of a CD drive that is not the cloud-init drive.
func (d Drive) IsMedium() bool { return d.IsCDROM() && !d.IsCloudInit() }

func (d Drive) String() string {
	if d.Has("mp") {
		return PrintProperties(d.File()+",mp="+d.Settings["mp"], d.Settings, "file", "mp")
	}
	return PrintProperties(d.File(), d.Settings, "file")
}

// Conflicts reports options that exclude each other, such as a total and a read limit.
func (d Drive) Conflicts() bool {
	set := func(key string) bool { return ToFloat(d.Settings[key]) != 0 }
	for _, limit := range []string{"mbps", "iops"} {
		if set(limit) && (set(limit+"_rd") || set(limit+"_wr")) {
			return true
		}
		for _, base := range []string{limit, limit + "_rd", limit + "_wr"} {
			if set(base+"_max") && !set(base) || set(strings.TrimPrefix(base, "m")+"_max_length") && !set(base+"_max") {
				return true
			}
		}
	}
	return d.IsCDROM() && (Family(d.Key) == "virtio" || d.Has("snapshot") || d.Has("format"))
}

// Drives lists the attached drives of a VM, or the mounts of a container, in the server's order.
func (s Settings) Drives() (found []Drive) {
	for _, key := range DriveKeys {
		if s.Has(key) {
			found = append(found, ParseDrive(key, s[key]))
		}
	}
	if found == nil {
		return s.mounts()
	}
	return found
}

// Volumes is drives, followed by the unused disks and the saved state.
func (s Settings) Volumes() []Drive {
	found := s.Drives()
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if Family(key) == "unused" || key == "vmstate" {
			found = append(found, ParseDrive(key, s[key]))
		}
	}
	return found
}

// KeysOf lists the keys of some families, sorted as text.
func (s Settings) KeysOf(families ...string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(key string) bool { return !slices.Contains(families, Family(key)) })
}

// Attaches reports whether any drive but exceptKey is on the volume.
func (s Settings) Attaches(volid, exceptKey string) bool {
	return slices.ContainsFunc(s.Drives(), func(d Drive) bool { return d.File() == volid && d.Key != exceptKey })
}

// CloudInitDrive returns the cloud-init drive, if there is one.
func (s Settings) CloudInitDrive() (Drive, bool) {
	for _, d := range s.Drives() {
		if d.IsCloudInit() {
			return d, true
		}
	}
	return Drive{}, false
}
