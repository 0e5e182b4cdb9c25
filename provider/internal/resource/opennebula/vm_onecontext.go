package opennebula

import (
	"encoding/base64"

	"github.com/pulumivirt/pulumi-virt/provider/internal/cloudinit"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/opennebula"
	"github.com/pulumivirt/pulumi-virt/provider/internal/resource/kit"
)

// seed returns the fields that travel in the user data, with the password as a hash.
func (c VMCloudInit) seed() (cloudinit.Seed, error) {
	hash, err := cloudinit.HashPassword(kit.Value(c.Password))
	return cloudinit.Seed{
		User: input.Trim(kit.Value(c.User)), Password: hash, UpgradePackages: c.UpgradePackages,
		UserData: kit.Value(c.UserData), VendorData: kit.Value(c.VendorData),
	}, err
}

// encode gives text a form in which the server finds nothing to expand, trim or drop.
func encode(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

// addOneContext repeats the account and the scripts in the variables that one-context reads them from.
// The driver decides which of those a VM gets. The program must ask for it: the variables move the keys
// from root to the user, and give an account without a password to a Windows guest that is not known as one.
func (c VMCloudInit) addOneContext(spec *opennebula.Spec) {
	seed, _ := c.seed()
	documents := seed.OneContext()
	if documents.Foreign || !kit.Value(c.OneContext) {
		return
	}
	spec.OneContext = opennebula.OneContextSpec{Possible: true, Windows: documents.Windows, Lost: map[string]string{}}
	for field, reason := range documents.Lost {
		spec.OneContext.Lost["cloudInit."+field] = reason
	}
	var scripts input.Paths
	for _, field := range documents.Scripts {
		scripts = append(scripts, "cloudInit."+field)
	}
	spec.AddOneContext(
		opennebula.Setting{Value: seed.User, Paths: input.Paths{"cloudInit.user"}},
		opennebula.Setting{Value: encode(seed.Password), Paths: input.Paths{"cloudInit.password"}, Salted: true},
		opennebula.Setting{Value: encode(documents.StartScript), Paths: scripts},
	)
}
