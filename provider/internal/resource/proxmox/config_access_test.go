package proxmox_test

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// works reports whether the cluster takes a token.
func (w *world) works(token any) bool {
	_, err := w.stack("probe", fmt.Sprint(token)).Invoke("virt:proxmox:getVersion", props{})
	return err == nil
}

func TestATokensSecretIsKeptThroughUpdatesAndRefreshes(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		token := configCases["token"]
		made := w.up(token.with(nil))
		secret := w.Output("it", "token")
		assert.Regexp(t, `^ci@pve!it=[0-9a-f-]{36}$`, secret)
		assert.Empty(t, pt.Leaks(w.Exposed(made), strings.TrimPrefix(secret.(string), "ci@pve!it=")))
		w.up(token.with(token.second))
		assert.Equal(t, secret, w.Output("it", "token"))
		assert.True(t, w.works(secret))

		w.up(token.with(props{"name": "next"}))
		assert.False(t, w.works(secret))
		assert.True(t, w.works(w.Output("it", "token")))
		w.destroy()
	})
}

func TestATokenWhoseSecretWasLostIsMadeAgain(t *testing.T) {
	for name, lose := range map[string]func(*world, program){
		"with the reply": func(w *world, _ program) { w.once("POST {tokenid}", sim.Fault{LoseReply: true}) },
		"to a kill":      func(w *world, p program) { w.killAt("POST {tokenid}", p) },
		"to Ctrl-C": func(w *world, p program) {
			w.once("POST {tokenid}", sim.Fault{Apply: true, Hang: true}, after(time.Second, w.Interrupt))
			require.Error(w.t, w.Up(p).Err())
		},
	} {
		t.Run(name, func(t *testing.T) {
			configure(t, sim.Options{}, func(w *world) {
				p := configCases["token"].with(nil)
				lose(w, p)
				w.up(p)
				assert.True(t, w.works(w.Output("it", "token")))
				w.end(p)
			})
		})
	}
}

func TestAUserReadsNoGrantsAndItsTokenIsGoneWithIt(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		p := configCases["grant"].with(nil)
		p["token"] = declare("ApiToken", props{"user": output("ci", "name")})
		w.up(p)
		w.byHand(http.MethodPut, "/access/acl", "path", "/storage", "users", "ci@pve", "roles", "PVEAuditor")
		w.RequireSettled(p)
		w.byHand(http.MethodDelete, "/access/users/ci@pve")
		require.NoError(t, w.Refresh().Err())
		assert.Empty(t, w.Names())
	})
}

func TestAPasswordChangesOnlyUnderALogin(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		with := func(password string) program {
			return program{"ci": declare("User", props{"name": "ci@pve", "password": password})}
		}
		logsIn := func(password string) bool {
			_, err := w.cluster.Do(http.MethodPost, "/access/ticket", pairs("username", "ci@pve", "password", password))
			return err == nil
		}
		w.up(with("the first one\n"))
		assert.Contains(t, w.Preview(with("the second one")).Said(), "password is read at creation only")
		assert.Empty(t, routes(w.writes(func() { w.up(with("the second one")) })))
		assert.True(t, logsIn("the first one"))

		w.Config = props{"proxmox": props{"username": sim.AdminUser, "password": w.cluster.Password()}}
		assert.Empty(t, w.MustUp(with("the third one")).Warnings)
		assert.True(t, logsIn("the third one"))
		w.destroy()
	})
}

// asDeployer hands a stack that has made a user with a role, a group, a grant and a token over to that token.
func asDeployer(w *world) program {
	p := program{
		"role":  declare("Role", props{"privileges": list{"Sys.Audit", "Sys.Modify", "User.Modify", "Permissions.Modify", "Group.Allocate", "Realm.AllocateUser", "VM.Audit"}}),
		"group": declare("Group"),
		"ci":    declare("User", props{"name": "ci@pve", "groups": list{output("group", "name")}}),
		"grant": declare("Acl", props{"path": "/", "group": output("group", "name"), "role": output("role", "name")}),
		"token": declare("ApiToken", props{"user": output("ci", "name"), "privilegeSeparation": false}),
	}
	w.up(p)
	w.Config = props{"proxmox": props{"apiToken": w.Output("token", "token")}}
	return p
}

func TestAChangeThatWouldTakeAwayTheRunsOwnAccessIsRefused(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		base := asDeployer(w)
		edited := func(name string, inputs props) program {
			p := maps.Clone(base)
			p[name] = pt.Resource{Type: cmp.Or(base[name].Type, "virt:proxmox:Acl"), Inputs: vm(base[name].Inputs, inputs).Inputs}
			return p
		}
		for want, p := range map[string]program{
			"disable its user":               edited("ci", props{"enabled": false}),
			"let it expire":                  edited("token", props{"expires": "1999-01-01"}),
			"take away its Group.Allocate, ": edited("ci", props{"groups": list{}}),
			"Permissions.Modify":             edited("token", props{"privilegeSeparation": true}),
			"User.Modify, VM.Audit on /":     edited("role", props{"privileges": list{"Sys.Audit"}}),
			"on /*":                          edited("grant", props{"propagate": false}),
			"Realm.AllocateUser, Sys.Modify": edited("grant", props{"role": "PVEAuditor"}),
			"on /vms":                        edited("deeper", props{"path": "/vms", "user": "ci@pve", "role": "PVEAuditor"}),
			"on /pool/dev":                   edited("deeper", props{"path": "/pool/dev", "group": "group", "role": "NoAccess"}),
		} {
			w.refused(p, "this run is logged in as ci@pve!token", want)
		}
		for _, name := range []string{"grant", "token"} {
			assert.Empty(t, routes(w.writes(func() { w.fails(w.DestroyTargets(name), "Make the change with another login") })))
		}
		w.up(edited("deeper", props{"path": "/vms", "user": "ci@pve", "role": "Administrator"}))
		w.Config = nil
		w.destroy()
	})
}

func TestARoleThatAGrantHasIsNotDeleted(t *testing.T) {
	configure(t, sim.Options{}, func(w *world) {
		w.up(program{"role": declare("Role"), "group": declare("Group")})
		w.byHand(http.MethodPut, "/access/acl", "path", "/vms", "groups", "group", "roles", "role")
		w.fails(w.DestroyTargets("role"), "in use by the grant to group on /vms")
		assert.Contains(t, w.DestroyTargets("group").Said(), "the grants of group go with it: role on /vms")
		w.destroy()
	})
}
