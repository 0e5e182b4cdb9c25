package api

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

var destructiveRoutes = regexp.MustCompile(`^DELETE /cluster/replication/|` +
	`^DELETE /nodes/[^/]+/((qemu|lxc)/\d+(/snapshot/[^/]+)?|storage/[^/]+/content/.+)$|` +
	`^(POST|PUT) /nodes/[^/]+/((qemu|lxc)/\d+/(move_disk|move_volume|resize|unlink|migrate|template|snapshot/[^/]+/rollback)|storage/[^/]+/upload)$`)

// refuseUngated is the client's check that a destructive request has come through the gate.
func refuseUngated(ctx context.Context, method, path string, p Params) error {
	removed, _ := p["delete"].(string)
	// Removing an unused disk from a config frees it, and so does removing any other with force.
	frees := strings.HasSuffix(path, "/config") && (p["force"] != nil || strings.Contains(removed, "unused"))
	// A backup prunes the older ones unless it is told not to.
	prunes := strings.HasSuffix(path, "/vzdump") && p["remove"] != 0
	if (frees || prunes || destructiveRoutes.MatchString(method+" "+path)) && !lifecycle.Permitted(ctx) {
		return fmt.Errorf("refusing to send %s %s, which can destroy data, from outside the gate. This is a bug in pulumi-virt", method, path)
	}
	return nil
}
