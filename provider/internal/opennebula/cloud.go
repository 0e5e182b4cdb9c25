package opennebula

import (
	"context"
	"fmt"
	"slices"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Cloud is one provider instance's view of a cloud. It lives for one run, and is safe for concurrent use.
type Cloud struct {
	client    *client
	vms       vmClient
	inventory *inventory
	// trustIdentity is set if the user says that state describes this cloud's objects, whatever their marks say.
	trustIdentity bool

	restartGroups lifecycle.RestartGroups
	// vmQueue lets one operation at a time change a VM.
	vmQueue   lifecycle.Limiter
	announced announcements
}

// Connect checks the settings and returns a cloud. It sends nothing yet.
func Connect(conn Connection, host httpclient.Host) (*Cloud, error) {
	api, err := newClient(conn, host)
	c := &Cloud{client: api, vms: vmClient{api}, inventory: &inventory{client: api}}
	c.trustIdentity, _ = input.ParseBool(host.Env(lifecycle.TrustIdentityVariable))
	return c, err
}

// session is who we are, and where.
type session struct {
	release     []int
	user, group int
	// admin is set for those who may send restricted attributes.
	admin    bool
	identity CloudIdentity
}

func (s session) atLeast(major, minor int) bool {
	return slices.Compare(s.release, []int{major, minor}) >= 0
}

// CloudIdentity tells one cloud from another. OpenNebula has no id of its own, but
// it gives each account a random key, which not even a new password changes.
type CloudIdentity struct {
	Endpoint string `json:"endpoint"`
	User     int    `json:"user"`
	Key      string `json:"key,omitempty"`
}

// Identity ties a resource's state to one object of one cloud.
type Identity struct {
	Cloud CloudIdentity `json:"cloud"`
	// Born is the object's time of creation. A cloud never gives out an id twice,
	// so an object with our id and another time is on another cloud.
	Born string `json:"born,omitempty"`
}

func (inv *inventory) login(ctx context.Context) (session, error) {
	return inv.sessions.Once(ctx, "", func(ctx context.Context) (s session, err error) {
		version, err := inv.client.getText(ctx, "system.version")
		if err != nil {
			return s, err
		}
		s.release = make([]int, 2)
		if _, err := fmt.Sscanf(version, "%d.%d", &s.release[0], &s.release[1]); err != nil || !s.atLeast(5, 12) {
			return s, fmt.Errorf("%s runs OpenNebula %.40q, and this provider needs 5.12 or later", inv.client.endpoint, version)
		}
		user, err := inv.client.get(ctx, "user.info", none)
		s.user, s.group = user.id(), user.number("GID")
		s.admin = s.user == 0 || first(user.all("GROUPS/ID"), func(id *element) bool { return id.Text == "0" }) != nil
		s.identity = CloudIdentity{Endpoint: lifecycle.Hash(inv.client.endpoint), User: s.user}
		if key := user.text("TEMPLATE/TOKEN_PASSWORD"); key != "" {
			s.identity.Key = lifecycle.Hash(key)
		}
		return s, err
	})
}

// checkIdentity fails unless what we found, or did not find, says something about the stored object.
// born is empty if there is no object of that id.
func (c *Cloud) checkIdentity(s session, stored Identity, born string) error {
	was, is := stored.Cloud, s.identity
	switch {
	case c.trustIdentity || stored == Identity{}:
	case was.User == is.User && was.Key != "" && is.Key != "" && was.Key != is.Key:
		return lifecycle.ErrOtherCluster(c.client.endpoint, was.Key, is.Key)
	case born != "" && stored.Born != "" && born != stored.Born:
		return lifecycle.ErrOtherCluster(c.client.endpoint, "an object made at "+stored.Born, "one made at "+born)
	case born == "" && (was.Key == "" || was.Key != is.Key) && was.Endpoint != is.Endpoint:
		return lifecycle.ErrOtherCluster(c.client.endpoint, was.Endpoint, is.Endpoint)
	}
	return nil
}
