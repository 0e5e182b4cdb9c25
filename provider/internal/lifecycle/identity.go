package lifecycle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// TrustIdentityVariable names the environment variable that lets one run accept
// a cluster or a VM that state does not vouch for.
const TrustIdentityVariable = "VIRT_TRUST_IDENTITY"

// Hash returns 16 hex digits that stand for the parts. Markers on servers are
// made from it, so it must never change.
func Hash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// ErrOtherCluster is the failure of an operation on a resource that was made elsewhere.
// Absence there proves nothing, and a namesake there is a stranger.
func ErrOtherCluster(endpoint, stored, found string) error {
	return fmt.Errorf("%s is not the cluster that this resource is on (its identity is %s, state has %s), so "+
		"nothing was touched. Point the provider at the right cluster. If it is the same one under a new "+
		"identity, run `%s=true pulumi refresh` once", endpoint, found, stored, TrustIdentityVariable)
}
