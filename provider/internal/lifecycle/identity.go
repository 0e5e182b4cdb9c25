package lifecycle

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
)

// TrustIdentityVariable names the environment variable that lets one run accept
// a cluster or a VM that differs from the one in state.
const TrustIdentityVariable = "VIRT_TRUST_IDENTITY"

// Hash returns 16 hex digits that stand for the parts. Markers on servers are
// made from it, so it must never change.
func Hash(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// ErrOtherCluster is the failure of an operation on a resource that was made elsewhere.
// A resource that is missing there may still exist, and one with the same name is not ours.
func ErrOtherCluster(endpoint, stored, found string) error {
	return fmt.Errorf("%s is not the cluster that this resource is on (its identity is %s, state has %s), so "+
		"nothing was touched. Point the provider at the right cluster. If it is the same one under a new "+
		"identity, run `%s=true pulumi refresh` once", endpoint, found, stored, TrustIdentityVariable)
}
