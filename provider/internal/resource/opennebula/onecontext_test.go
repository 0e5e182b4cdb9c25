package opennebula_test

import (
	"strings"
	"testing"

	"github.com/GehirnInc/crypt/sha512_crypt"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim"
)

const (
	commands = "#cloud-config\nwrite_files:\n  - {path: /etc/motd, content: hello}\nruncmd: [echo $HOME]\n"
	script   = "#!/bin/sh\nmkfs.ext4 /dev/vdb\n"
)

func warningsOf(w *world, p program) string {
	result := w.Preview(p)
	require.NoError(w.t, result.Err())
	return strings.Join(result.Warnings["web"], "\n")
}

// withTemplate is the usual cloud with one more template, named other.
func withTemplate(body string) sim.Options {
	spec := cloudSpec()
	spec.Templates = append(spec.Templates, sim.TemplateSpec{Name: "other", Body: "CPU=1\nMEMORY=64\n" + body})
	return sim.Options{Spec: spec}
}

func TestOneContextGetsWhatWasDeclared(t *testing.T) {
	for _, version := range []string{"5.12.0.3", "7.4.0"} {
		t.Run(version, func(t *testing.T) {
			simulate(t, sim.Options{Version: version}, func(t *testing.T, w *world) {
				cloudInit := props{"oneContext": true, "user": "admin", "password": "pa$$ word", "sshKeys": []string{sshKey}, "hostname": "web-1", "userData": commands}
				assert.Empty(t, warningsOf(w, web("cloudInit", cloudInit)))
				w.settle(web("cloudInit", cloudInit))
				guest := w.vm("web").OneContext()
				assert.NoError(t, sha512_crypt.New().Verify(guest.PasswordHash, []byte("pa$$ word")))
				assert.Equal(t, sim.OneContext{
					User: "admin", PasswordHash: guest.PasswordHash, Keys: sshKey, Hostname: "web-1",
					Files: map[string]string{"/etc/motd": "hello"}, Commands: []string{"echo $HOME"},
				}, guest)

				w.settle(web("cloudInit", with(cloudInit, "password", "second")))
				assert.NoError(t, sha512_crypt.New().Verify(w.vm("web").OneContext().PasswordHash, []byte("second")))

				w.settle(web("cloudInit", with(cloudInit, "oneContext", false)))
				guest = w.vm("web").OneContext()
				assert.Equal(t, []string{"root", ""}, []string{guest.User, guest.PasswordHash})
				assert.Contains(t, userData(t, w.vm("web")), "admin")
			})
		})
	}
}

func TestTheProgramsOwnContextComesBeforeCloudInit(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		cloudInit := props{"oneContext": true, "user": "admin", "password": "hashed"}
		w.settle(web("cloudInit", cloudInit, "context", props{"username": "other", "password": "clear"}))
		guest := w.vm("web").OneContext()
		assert.Equal(t, []string{"other", "clear", ""}, []string{guest.User, guest.Password, guest.PasswordHash})

		w.settle(web("cloudInit", cloudInit))
		guest = w.vm("web").OneContext()
		assert.Equal(t, "admin", guest.User)
		assert.NoError(t, sha512_crypt.New().Verify(guest.PasswordHash, []byte("hashed")))
	})
}

func TestAVmWithoutOneContextsVariablesGetsThemOnlyWhenTheProgramAsks(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		cloudInit := props{"user": "admin", "password": "first", "userData": script}
		w.settle(web("cloudInit", cloudInit))
		assert.NotContains(t, w.vm("web").GuestContext, "USERNAME")

		w.RequireSettled(web("cloudInit", cloudInit))
		assert.Equal(t, []string{"one.vm.update"}, w.writesDuring(func() { w.settle(web("cloudInit", cloudInit, "description", "new")) }))

		w.settle(web("cloudInit", with(cloudInit, "oneContext", true)))
		guest := w.vm("web").OneContext()
		assert.Equal(t, "admin", guest.User, "or the password would be root's")
		assert.NoError(t, sha512_crypt.New().Verify(guest.PasswordHash, []byte("first")))
		assert.Empty(t, guest.StartScript, "it would run on a guest that is in use")
	})
}

func TestAScriptReachesOneContextOnlyForTheFirstBoot(t *testing.T) {
	scripted := props{"oneContext": true, "user": "admin", "userData": script}
	t.Run("a new VM", func(t *testing.T) {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			assert.Empty(t, warningsOf(w, web("cloudInit", scripted)))
			w.settle(web("cloudInit", scripted))
			assert.Contains(t, w.vm("web").OneContext().StartScript, script)
			w.settle(web("cloudInit", with(scripted, "userData", "#!/bin/sh\nedited\n")))
			assert.Contains(t, w.vm("web").OneContext().StartScript, "edited")
			w.settle(web())
			assert.Empty(t, w.vm("web").OneContext().StartScript)
		})
	})
	t.Run("a VM that has never run", func(t *testing.T) {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			w.settle(web("powerState", "stopped"))
			w.settle(web("powerState", "running", "cloudInit", scripted))
			assert.Contains(t, w.vm("web").OneContext().StartScript, script)
		})
	})
	t.Run("a VM that has run", func(t *testing.T) {
		simulate(t, sim.Options{}, func(t *testing.T, w *world) {
			w.settle(web())
			assert.Contains(t, warningsOf(w, web("cloudInit", scripted)), "not added to a guest that has booted")
			w.settle(web("cloudInit", scripted))
			assert.Empty(t, w.vm("web").OneContext().StartScript)
		})
	})
	t.Run("a template with a start script", func(t *testing.T) {
		simulate(t, withTemplate(`CONTEXT=[START_SCRIPT="theirs"]`), func(t *testing.T, w *world) {
			p := web("template", "other", "cloudInit", scripted)
			assert.Contains(t, warningsOf(w, p), "the context has one already")
			w.settle(p)
			assert.Equal(t, "theirs", w.vm("web").OneContext().StartScript)
		})
	})
}

func TestPreviewWarnsOfWhatOneContextLoses(t *testing.T) {
	for want, cloudInit := range map[string]props{
		"every key but write_files and runcmd": {"userData": "#cloud-config\npackages: [git]\n"},
		"upgrades no packages":                 {"upgradePackages": true},
		"cannot hold that name":                {"user": "service$"},
		"not even the network":                 {"userData": script + strings.Repeat("# padding\n", 10_000)},
		"on Windows it reads no user data":     {"userData": "#ps1\necho 1\n"},
	} {
		t.Run(want, func(t *testing.T) {
			simulate(t, sim.Options{}, func(t *testing.T, w *world) {
				assert.Empty(t, warningsOf(w, web("cloudInit", cloudInit)))
				cloudInit := with(cloudInit, "oneContext", true)
				assert.Contains(t, warningsOf(w, web("cloudInit", cloudInit)), want)
				w.settle(web())
				assert.Contains(t, warningsOf(w, web("cloudInit", cloudInit)), want)
				w.settle(web("cloudInit", cloudInit))
				assert.Empty(t, warningsOf(w, web("cloudInit", with(cloudInit, "hostname", "other"))))
			})
		})
	}
}

func TestWindowsGetsNoAccountWithoutAPassword(t *testing.T) {
	simulate(t, withTemplate(`LOGO="images/logos/windows8.png"`), func(t *testing.T, w *world) {
		p := web("template", "other", "cloudInit", props{"oneContext": true, "user": "admin", "password": "hashed"})
		assert.Contains(t, warningsOf(w, p), "context.PASSWORD")
		w.settle(p)
		assert.NotContains(t, w.vm("web").GuestContext, "USERNAME")

		p = web("template", "other", "cloudInit", props{"oneContext": true, "user": "admin", "password": "hashed"}, "context", props{"PASSWORD": "clear"})
		assert.Empty(t, warningsOf(w, p))
		w.settle(p)
		assert.Subset(t, w.vm("web").GuestContext, map[string]string{"USERNAME": "admin", "PASSWORD": "clear"})
	})
}

func TestAWindowsPasswordThatIsNotKnownYetDrawsNoWarning(t *testing.T) {
	simulate(t, withTemplate(`LOGO="images/logos/windows8.png"`), func(t *testing.T, w *world) {
		p := web("template", "other", "cloudInit", props{"oneContext": true, "user": "admin"},
			"context", props{"password": providertest.Unknown{Value: "generated"}})
		assert.Empty(t, warningsOf(w, p))
		w.MustUp(p)
		assert.Subset(t, w.vm("web").GuestContext, map[string]string{"USERNAME": "admin", "PASSWORD": "generated"})
	})
}

func TestAnAccountReachesOneContextAfterAnUpdateThatFailed(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		cloudInit := props{"user": "admin", "password": "first"}
		w.settle(web("cloudInit", cloudInit))
		p := web("cloudInit", with(cloudInit, "oneContext", true), "description", "new")
		w.cloud.Intercept(func(r sim.Request) sim.Fault { return sim.Fault{Refuse: r.Method == "one.vm.updateconf"} })
		require.Error(t, w.Up(p).Err())
		w.cloud.Intercept(func(sim.Request) sim.Fault { return sim.Fault{} })

		w.settle(p)
		guest := w.vm("web").OneContext()
		assert.Equal(t, "admin", guest.User)
		assert.NoError(t, sha512_crypt.New().Verify(guest.PasswordHash, []byte("first")))
	})
}

func TestThePasswordReachesOneContextOnceTheContextHasNoneOfItsOwn(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		cloudInit := props{"oneContext": true, "password": "hashed"}
		w.settle(web("cloudInit", cloudInit, "context", props{"PASSWORD": "clear"}))
		w.settle(web("cloudInit", cloudInit))
		assert.NoError(t, sha512_crypt.New().Verify(w.vm("web").OneContext().PasswordHash, []byte("hashed")))
	})
}

func TestWindowsGetsNoEmptyPasswordWhenItsOnlySignIsDropped(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		cloudInit := props{"oneContext": true, "user": "admin"}
		w.settle(web("cloudInit", with(cloudInit, "userData", "#ps1\necho 1\n")))
		w.settle(web("cloudInit", cloudInit))
		assert.NotContains(t, w.vm("web").GuestContext, "USERNAME")
	})
}

func TestAnEditedAccountSaysWhatOneContextNeeds(t *testing.T) {
	simulate(t, sim.Options{}, func(t *testing.T, w *world) {
		w.settle(web())
		assert.Contains(t, w.Preview(web("cloudInit", props{"user": "admin"})).Said(), "only with cloudInit.oneContext")
	})
}
