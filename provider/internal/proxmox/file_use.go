package proxmox

import (
	"context"
	"fmt"
	"strings"
)

// fileInUse is why a file is not deleted or overwritten: a VM whose ISO is missing does not start.
type fileInUse struct {
	at     fileCopy
	drives []seedDrive
}

func (e fileInUse) Error() string {
	var users []string
	for _, drive := range e.drives {
		users = append(users, fmt.Sprintf("VM %d has it in %s", drive.vmid, drive.slot))
	}
	return fmt.Sprintf("%s is not deleted, because %s", e.at, strings.Join(users, " and "))
}

// checkUnused fails, with [fileInUse] if it is sure, unless no VM has the file in a drive.
func (c *Cluster) checkUnused(ctx context.Context, at fileCopy) error {
	if _, content, _ := splitFileVolume(at.Volume); content != contentISO {
		return nil // A disk is a copy of its image.
	}
	drives, err := c.newDriveSearch().drivesWith(ctx, at)
	if len(drives) > 0 {
		return fileInUse{at, drives}
	}
	if err != nil {
		return fmt.Errorf("a VM may still have it: %w", err)
	}
	return nil
}

// deleteUnused deletes a file of an Image or a CloudInit that the caller knows to be its own.
func (c *Cluster) deleteUnused(ctx context.Context, node string, at fileCopy) error {
	if err := c.checkUnused(ctx, at); err != nil {
		return err
	}
	return c.DeleteFile(ctx, node, at.Volume)
}
