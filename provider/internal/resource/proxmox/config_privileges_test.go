package proxmox_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func TestConfigurationObjectsNeedJustTheDocumentedPrivileges(t *testing.T) {
	for _, name := range []string{
		"user", "group", "role", "grant", "token", "cluster firewall", "node firewall", "security group", "IP set", "alias",
		"storage", "vlan zone", "VNet with subnets", "PCI mapping", "USB mapping", "directory mapping", "HA rule",
	} {
		c := configCases[name]
		documented := documentedPrivileges(t, "[^|]*`"+c.token+"`[^|]*\\| [^|]*\\| `/")
		for _, missing := range append([]string{"nothing"}, documented...) {
			t.Run(name+" without "+missing, func(t *testing.T) {
				granted := slices.DeleteFunc(slices.Concat(documentedRole(t, "Pulumi"), documented), func(p string) bool { return p == missing })
				simulate(t, sim.Options{}, func(w *world) {
					w.up(c.beside)
					w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/", Privileges: granted}))
					err := errors.Join(w.Up(c.with(c.first)).Err(), w.Up(c.with(c.second)).Err(), w.Up(c.beside).Err())
					if missing != "nothing" {
						assert.ErrorContains(t, err, missing)
						return
					}
					require.NoError(t, err)
					assert.Empty(t, w.configured(c.line+" it"))
				})
			})
		}
	}
}
