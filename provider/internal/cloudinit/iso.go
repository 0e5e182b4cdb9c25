package cloudinit

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/iso9660"
)

const (
	labelNoCloud     = "cidata"
	labelConfigDrive = "config-2"
	sectorSize       = 2048
)

// ISO returns the seed as a CD image.
func (s Seed) ISO() ([]byte, error) {
	documents, err := s.documents()
	if err != nil {
		return nil, err
	}
	label := labelNoCloud
	if s.ConfigDrive {
		label = labelConfigDrive
	}
	image, err := buildISO(label, documents)
	if err != nil {
		return nil, fmt.Errorf("building the cloud-init ISO: %w", err)
	}
	return image, nil
}

// buildISO lays the image out from files of zeros and fills them in afterwards,
// in memory. The library builds only from a directory, and this way no secret
// is on the disk even if the process is killed.
func buildISO(label string, documents map[string]string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "pulumi-virt-seed-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	out, err := os.Create(filepath.Join(dir, "blank.iso"))
	if err != nil {
		return nil, err
	}
	defer out.Close()

	if err := layOut(out, filepath.Join(dir, "files"), label, documents); err != nil {
		return nil, err
	}
	image, err := os.ReadFile(out.Name())
	if err != nil {
		return nil, err
	}
	blank, err := iso9660.Read(file.New(out, true), 0, 0, sectorSize)
	if err != nil {
		return nil, err
	}
	for name, content := range documents {
		opened, err := blank.OpenFile(name, os.O_RDONLY)
		if err != nil {
			return nil, err
		}
		placeholder, ok := opened.(*iso9660.File)
		if !ok {
			return nil, fmt.Errorf("%s is not a regular file", name)
		}
		copy(image[int(placeholder.Location())*sectorSize:], content)
	}
	mendDescriptors(image, label)
	// Linux reads ahead, and fails on a CD that ends right after its last file.
	return append(image, make([]byte, 16*sectorSize)...), nil
}

func layOut(out *os.File, workspace, label string, documents map[string]string) error {
	for name, content := range documents {
		path := filepath.Join(workspace, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, make([]byte, len(content)), 0o644); err != nil {
			return err
		}
	}
	fs, err := iso9660.Create(file.New(out, false), 0, 0, sectorSize, workspace)
	if err != nil {
		return err
	}
	return fs.Finalize(iso9660.FinalizeOptions{RockRidge: true, Joliet: true, VolumeIdentifier: label})
}
