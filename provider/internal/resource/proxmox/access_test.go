package proxmox_test

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

func (w *world) loginAs(user string) {
	w.setEnv("PROXMOX_VE_API_TOKEN", "")
	w.Config = props{"proxmox": props{"username": user, "password": w.cluster.Password()}}
}

func (w *world) sent(name string) (n int) {
	for _, r := range w.cluster.Requests() {
		if route(r) == name {
			n++
		}
	}
	return n
}

func TestParallelOperationsShareOneLogin(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.loginAs(sim.AdminUser)
		p := fleet(8, debian)
		require.NoError(t, w.Up(p).Err())
		assert.Equal(t, 1, w.sent("POST ticket"))
		w.end(p)
	})
}

func TestALoginIsRenewedInTimeAndAfterARejection(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	simulate(t, slowCopies(147*time.Minute), func(w *world) {
		w.loginAs(sim.AdminUser)
		time.AfterFunc(10*time.Minute, w.cluster.ExpireTickets)
		require.NoError(t, w.Up(one(debian)).Err())
		assert.Equal(t, 4, w.sent("POST ticket"), "at the start, after the rejection, and then hourly")
		w.end(one(debian))
	})
}

func TestWrongCredentialsGetOneQuickMessage(t *testing.T) {
	for name, c := range map[string]struct {
		config props
		want   string
	}{
		"token secret":  {props{"apiToken": "pulumi@pve!demo=wrong-secret"}, "rejected the API token pulumi@pve!demo"},
		"token form":    {props{"apiToken": "wrong-secret"}, "user@realm!name=secret"},
		"password":      {props{"username": sim.AdminUser, "password": "wrong-secret"}, "Check the password and the realm"},
		"realm":         {props{"username": "pulumi", "password": "wrong-secret"}, "Write pulumi@pam or pulumi@pve"},
		"misspelt name": {props{"apiTokn": "x"}, `Did you mean "apiToken"?`},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.Config = props{"proxmox": c.config}
				var result pt.Result
				assert.Less(t, timed(func() { result = w.Preview(fleet(20, debian)) }), 4*time.Second)
				w.fails(result, c.want)
				assert.NotContains(t, result.Err().Error(), "wrong-secret")
				assert.LessOrEqual(t, len(w.cluster.Requests()), 1)
			})
		})
	}
}

func TestATokenWithoutRightsIsToldAboutPrivilegeSeparation(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.setEnv("PROXMOX_VE_API_TOKEN", w.token())
		w.fails(w.Up(one(debian)), "We cannot see any template", "privilege separation")
		w.fails(w.Up(one(blank)), "Datastore.Audit", "privilege separation")
		w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/", Role: "Administrator", Except: []string{"VM.Clone"}}))
		w.fails(w.Up(one(debian)), "Give pulumi@pve!limited a role with VM.Clone on /vms/9000")
		assert.Empty(t, w.Names())
	})
}

func TestANodeThatTheServerCannotVerifyFailsQuickly(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.once("POST qemu", sim.Fault{Status: 596, Text: "error:0A000086:SSL routines::certificate verify failed"})
		assert.Less(t, timed(func() {
			w.fails(w.Up(one(blank)), "could not reach node pve1", "insecure cannot help", "pvecm updatecerts")
		}), time.Second)
		assert.Empty(t, w.Names())
	})
}

func TestRootMayUseRootOnlyOptionsOnEveryVersion(t *testing.T) {
	for _, version := range []string{"8.2", "9.0"} {
		simulate(t, sim.Options{Version: version}, func(w *world) {
			w.loginAs("root@pam")
			p := one(debian, props{"kvmArguments": "-no-reboot", "waitFor": "agent"})
			w.up(p)
			assert.Equal(t, "-no-reboot", w.vm("vm").Config["args"])
			w.end(p)
		})
	}
}

func TestAFallbackEndpointTakesOverFromANodeThatIsDown(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.setEnv("PROXMOX_VE_ENDPOINT", "https://PVE3:8006/")
		w.Config = props{"proxmox": props{"endpoint": "pve3", "fallbackEndpoints": []string{"pve2/api2/json"}}}
		w.up(one(debian))
		require.NoError(t, w.cluster.SetNodeDown("pve3", true))
		p := one(debian, props{"cores": 4})
		w.up(p)
		w.end(p)
	})
}

func TestCredentialsOfAnotherEndpointAreNotTakenFromTheEnvironment(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		w.Config = props{"proxmox": props{"endpoint": "pve2"}}
		result := w.Up(one(debian))
		w.fails(result, "no Proxmox credentials")
		assert.Contains(t, result.Said(), "no credential is taken from the environment")
		assert.Empty(t, w.cluster.Requests())
	})
}

// documentedRole reads the privileges of a role from the command in the manual that creates it.
func documentedRole(t *testing.T, role string) []string {
	manual, err := os.ReadFile("../../../../docs/connecting.md")
	require.NoError(t, err)
	m := regexp.MustCompile(`pveum role add ` + role + ` --privs "([^"]+)"`).FindSubmatch(manual)
	require.NotNil(t, m, "the manual does not create the role %s", role)
	return strings.Fields(strings.ReplaceAll(string(m[1]), `\`, ""))
}

func TestTheDocumentedRoleIsEnoughAndHasNothingToSpare(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	life := func(w *world) error {
		var failures []error
		for _, p := range []program{
			one(debian, props{"waitFor": "ipv4", "tags": []string{"web"}}, cloudInit(props{"user": "admin", "sshKeys": []string{aliceKey}})),
			{"new": vm(blank, props{"memory": "1G", "cdroms": props{"ide3": props{}}}, cloudInit(props{})), "vm": vm(debian, props{"cores": 4, "node": "pve2"},
				disks(props{"scsi0": props{"storage": "nas1", "size": "8G"}}))},
			nil,
		} {
			failures = append(failures, w.Up(p).Err(), w.Refresh().Err())
			time.Sleep(booted)
		}
		return errors.Join(failures...)
	}
	for version, agent := range map[string]string{"8.2": "PulumiAgent8", "9.1": "PulumiAgent9"} {
		role := append(documentedRole(t, "Pulumi"), documentedRole(t, agent)...)
		for _, missing := range append([]string{"nothing"}, role...) {
			t.Run(version+" without "+missing, func(t *testing.T) {
				simulate(t, sim.Options{Version: version}, func(w *world) {
					w.setEnv("PROXMOX_VE_API_TOKEN", w.token(sim.Grant{Path: "/", Privileges: slices.DeleteFunc(slices.Clone(role), func(p string) bool { return p == missing })}))
					if err := life(w); missing == "nothing" {
						require.NoError(t, err)
						assert.Equal(t, w.found, w.cluster.Inventory())
					} else {
						assert.ErrorContains(t, err, missing)
					}
				})
			})
		}
	}
}

func TestBackupsNeedOnlyTheDocumentedPrivilege(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/connecting.md")
	require.NoError(t, err)
	m := regexp.MustCompile("`safetyBackup`.* \\| `([\\w.]+)`").FindSubmatch(manual)
	require.NotNil(t, m, "the manual names no privilege for backups")
	privilege := string(m[1])
	onEachBackupStorage(t, func(t *testing.T, w *world, storage string) {
		role := sim.Grant{Path: "/", Privileges: documentedRole(t, "Pulumi")}
		p := one(blank, withSecondDisk())
		w.setEnv("PROXMOX_VE_API_TOKEN", w.token(role))
		w.up(p)
		p["b"] = backupOf(w.id("vm"), storage)
		w.fails(w.Up(p), privilege)
		w.refused(one(blank, deletesDropped, safeIn(storage)), privilege)
		_, err := w.Invoke("virt:proxmox:getBackups", props{"vmId": w.id("vm"), "storage": storage})
		require.ErrorContains(t, err, privilege)

		role.Privileges = append(role.Privileges, privilege)
		token, err := w.cluster.AddToken(sim.Token{ID: sim.AdminUser + "!backups", Separated: true, Grants: []sim.Grant{role}})
		require.NoError(t, err)
		w.setEnv("PROXMOX_VE_API_TOKEN", token)
		p["vm"] = vm(blank, deletesDropped, safeIn(storage))
		w.up(p)
		w.destroyButBackups()
		assert.Len(t, column(w.backupsListed(props{}), "volume"), 2, "of the dropped disk, and of the destroy")
	})
}

func TestAPoolScopedTokenCreatesAndDestroys(t *testing.T) {
	spec := sim.DefaultSpec()
	spec.Pools = []string{"dev"}
	simulate(t, sim.Options{Spec: spec}, func(w *world) {
		require.NoError(t, w.cluster.AddVM(sim.VMSpec{ID: 101}))
		w.keep()
		w.setEnv("PROXMOX_VE_API_TOKEN", w.token(
			sim.Grant{Path: "/pool/dev", Role: "PVEVMAdmin"}, sim.Grant{Path: "/vms/9000", Role: "PVETemplateUser"},
			sim.Grant{Path: "/storage", Role: "PVEDatastoreUser"}, sim.Grant{Path: "/sdn", Privileges: []string{"SDN.Use"}}))
		p := fleet(2, debian, props{"pool": "dev", "cores": 4})
		w.up(p)
		assert.ElementsMatch(t, []int{100, 102}, []int{w.id("vm00"), w.id("vm01")})
		w.end(p)
	})
}

func TestAWriteWhoseUserTheServerHasForgottenIsSentAgain(t *testing.T) {
	for _, request := range []string{"POST qemu", "PUT config"} {
		t.Run(request, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				sent := false
				w.once(request, sim.Fault{Status: 500, Text: "user name not set"}, func() { sent = true })
				p := one(props{"node": "pve1"})
				w.up(p)
				assert.True(t, sent)
				w.end(p)
			})
		})
	}
}
