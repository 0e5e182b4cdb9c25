package proxmoxsim

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/config"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim/internal/storagetype"
)

var (
	fileImageName   = regexp.MustCompile(`^(?:\d+/[^/\s]+/)?((\d+)/[^/\s]+\.(raw|qcow2|vmdk|subvol))$`)
	blockImageName  = regexp.MustCompile(`^(?:base(?:vol)?-\d+-[^/\s]+/)?((?:vm|base|subvol|basevol)-(\d+)-[^/\s]+)$`)
	randomImageName = regexp.MustCompile(`^(pm-[\da-f]{8}_(\d+))$`)
	lunName         = regexp.MustCompile(`^(\d+\.\d+\.\d+\.[^/\s]+)()$`)
	plainFileName   = regexp.MustCompile(`^(iso|import|vztmpl|snippets)/[^/]+$`)

	imageFormats = []string{"raw", "qcow2", "vmdk", "subvol"}
)

// describe returns what a name says about a volume, whether or not it exists.
func (st *store) describe(name string) *volume {
	if backup := st.describeBackup(name); backup != nil {
		return backup
	}
	vol := &volume{store: st, name: name, content: "images", format: "raw"}
	if m := plainFileName.FindStringSubmatch(name); m != nil && st.traits.Files {
		vol.content = m[1]
		vol.format = cmp.Or(config.Settings{"iso": "iso", "snippets": "snippet"}[m[1]], strings.TrimPrefix(path.Ext(name), "."))
		if vol.content == "vztmpl" && vol.format != "tar" {
			vol.format = "t" + vol.format
		}
		return vol
	}
	m := st.patternFor(name).FindStringSubmatch(name)
	dieIf(m == nil, "unable to parse %s volume name '%s'", st.traits.Texts.Kind, name)
	vol.name = m[1]
	vol.owner, _ = strconv.Atoi(m[2])
	if st.traits.Files {
		vol.format = m[3]
	} else if st.traits.TakesVolumeChains && strings.HasSuffix(name, ".qcow2") {
		vol.format = "qcow2"
	} else if strings.HasPrefix(vol.name, "subvol-") || strings.HasPrefix(vol.name, "basevol-") {
		vol.format = "subvol"
	}
	return vol
}

// patternFor returns the pattern that a disk's name must match. It captures the name proper and the owner.
func (st *store) patternFor(name string) *regexp.Regexp {
	switch {
	case st.traits.Files:
		return fileImageName
	case st.hasLUNs():
		return lunName
	case st.traits.Naming == storagetype.Random && strings.HasPrefix(name, "pm-"):
		return randomImageName
	}
	return blockImageName
}

func (s *storage) hasLUNs() bool { return s.traits.Naming == storagetype.LUNs }

// imageName spells the name of a VM's volume, such as disk-0 or cloudinit, for this storage.
func (st *store) imageName(owner int, stem, format string) string {
	if format == "subvol" {
		return st.spell(owner, fmt.Sprintf("subvol-%d-%s", owner, stem), format)
	}
	return st.spell(owner, fmt.Sprintf("vm-%d-%s", owner, stem), format)
}

// spell adds the directory and the extension that this storage wants to a bare name.
func (st *store) spell(owner int, bare, format string) string {
	switch {
	case st.traits.Files:
		return fmt.Sprintf("%d/%s.%s", owner, bare, format)
	case format == "qcow2":
		return bare + ".qcow2"
	}
	return bare
}

func baseName(name string) string {
	return strings.Replace(strings.Replace(name, "vm-", "base-", 1), "subvol-", "basevol-", 1)
}

func (st *store) freeDiskName(owner int, format string) string {
	if st.traits.Naming == storagetype.Random {
		// The names only look random, so that a test goes the same way each time.
		st.named++
		return fmt.Sprintf("pm-%s_%d", config.DigestOf(st.Name, st.named)[:8], owner)
	}
	for i := 0; ; i++ {
		stem := fmt.Sprintf("disk-%d", i)
		taken := slices.ContainsFunc(imageFormats, func(other string) bool {
			name := st.imageName(owner, stem, other)
			return st.volumes[name] != nil || st.volumes[baseName(name)] != nil
		})
		if !taken {
			return st.imageName(owner, stem, format)
		}
	}
}

// nameUnder returns the name that a volume gets when it passes to another owner.
func (vol *volume) nameUnder(owner int) string {
	st := vol.store
	if st.traits.Naming != storagetype.Random {
		return st.freeDiskName(owner, vol.format)
	}
	dieIf(!randomImageName.MatchString(vol.name), "rename_volume only possible for uuid disk names")
	stem, _, _ := strings.Cut(vol.name, "_")
	return fmt.Sprintf("%s_%d", stem, owner)
}

// nameOn returns the name under which an offline migration offers a volume to another storage.
func (vol *volume) nameOn(to *store) string {
	if to.Type == vol.store.Type {
		return vol.name
	}
	dieIf(!slices.Contains(to.traits.Formats, vol.format), "unsupported format '%s' for storage type %s", vol.format, to.Type)
	return to.spell(vol.owner, strings.TrimSuffix(path.Base(vol.name), "."+vol.format), vol.format)
}
