package proxmox_test

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	sim "github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const installerURL = imageSite + "installer.iso"

// fileResources has one resource of each kind that keeps a file on the shared storage.
func fileResources() map[string]pt.Resource {
	return map[string]pt.Resource{
		"image":       {Type: imageToken, Inputs: props{"storage": "nas1", "url": installerURL}},
		"named image": {Type: imageToken, Inputs: props{"storage": "nas1", "url": installerURL, "fileName": "installer.iso"}},
		"seed":        {Type: standaloneSeedToken, Inputs: props{"storage": "nas1", "userData": firstUserData}},
	}
}

func edited(r pt.Resource, inputs props) pt.Resource {
	r.Inputs = maps.Clone(r.Inputs)
	maps.Copy(r.Inputs, inputs)
	return r
}

// namesake is a stack with the same URNs. To the provider, that is also a resource that an alias has since renamed.
func (w *world) namesake() *pt.Stack { return w.stack(w.Name, w.cluster.Token()) }

func (w *world) addGuestWith(vmid int, node, volume string) {
	require.NoError(w.t, w.cluster.AddVM(sim.VMSpec{ID: vmid, Node: node, Config: pairs("ide2", volume+",media=cdrom")}))
}

func TestResourcesWithOneURNDoNotDeleteEachOthersFile(t *testing.T) {
	for kind, r := range fileResources() {
		for _, earlierGoesFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(kind, " ", earlierGoesFirst), func(t *testing.T) {
				simulate(t, sim.Options{}, func(w *world) {
					p := program{"file": r}
					goes, stays := w.Stack, w.namesake()
					goes.MustUp(p)
					stays.MustUp(p)
					if kind == "named image" {
						assert.Regexp(t, `^nas1:iso/virt-shared-[0-9a-f]{16}-[0-9a-f]{6}\.iso$`, w.files()[1])
					}
					if !earlierGoesFirst {
						goes, stays = stays, goes
					}
					require.NoError(t, goes.Destroy().Err())
					files := slices.DeleteFunc(w.files(), func(file string) bool { return strings.Contains(file, "virt-shared-") })
					assert.Equal(t, []string{stays.Output("file", "volume").(string)}, files)
					stays.RequireSettled(p)
					require.NoError(t, stays.Destroy().Err())
					assert.Empty(t, w.files())
				})
			})
		}
	}
}

func TestNamesakesThatCreateAtOnceGetAFileEach(t *testing.T) {
	for _, kind := range []string{"image", "seed"} {
		for delay := time.Duration(0); delay < 5*time.Second; delay += 350 * time.Millisecond {
			t.Run(fmt.Sprint(kind, " ", delay), func(t *testing.T) {
				simulate(t, sim.Options{}, func(w *world) {
					p, other := program{"file": fileResources()[kind]}, w.namesake()
					var group sync.WaitGroup
					group.Go(func() { assert.NoError(t, w.Up(p).Err()) })
					time.Sleep(delay)
					assert.NoError(t, other.Up(p).Err())
					group.Wait()

					assert.NotEqual(t, w.volume("file"), other.Output("file", "volume"))
					assert.Contains(t, w.files(), w.volume("file"))
					require.NoError(t, w.Destroy().Err())
					assert.Contains(t, w.files(), other.Output("file", "volume"))
				})
			})
		}
	}
}

func TestAnEditOfASeedLeavesItsNamesakesSeedAndVMAlone(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		seed, other := fileResources()["seed"], w.namesake()
		w.MustUp(program{"seed": seed})
		other.MustUp(program{"seed": edited(seed, props{"userData": editedUserData})})
		theirs := other.Output("seed", "volume").(string)
		assert.Contains(t, w.files(), w.volume("seed"))
		w.addGuestWith(100, "pve2", theirs)

		w.MustUp(program{"seed": edited(seed, props{"userData": editedUserData})})
		assert.NotEqual(t, theirs, w.volume("seed"))
		require.NoError(t, w.Destroy().Err())
		assert.Equal(t, []string{theirs}, w.files())
		assert.Equal(t, theirs, w.seedIn(100))
	})
}

func TestAVMThatChangesToANamesakesSeedDeletesNeither(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		seed, other := fileResources()["seed"], w.namesake()
		other.MustUp(program{"seed": seed})
		theirs := other.Output("seed", "volume")
		for _, volume := range []any{theirs, pt.Ref{Resource: "seed", Output: "volume"}} {
			w.MustUp(program{"seed": edited(seed, props{"hostname": "web"}), "vm": vm(debian, props{"cloudInit": props{"seed": volume}})})
		}
		assert.ElementsMatch(t, []any{theirs, w.volume("seed")}, w.files())
	})
}

func TestANamesakesCopyOnAnotherNodeIsNeitherTakenNorDeleted(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		other := w.namesake()
		w.MustUp(imageOnNodes("pve1"))
		other.MustUp(imageOnNodes("pve2"))
		theirs := "pve2 " + other.Output("image", "volume").(string)

		w.refused(imageOnNodes("pve1", "pve2"), "exists already", "--replace")
		require.NoError(t, w.Destroy().Err())
		assert.Equal(t, []string{theirs}, w.files())
	})
}

func TestAFileInADriveIsKeptAndNamed(t *testing.T) {
	for kind, r := range fileResources() {
		t.Run(kind, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				w.MustUp(program{"file": r})
				volume := w.volume("file")
				w.addGuestWith(100, "pve3", volume)

				require.NoError(t, w.cluster.SetNodeDown("pve3", true))
				w.fails(w.Destroy(), volume+" was left", "node pve3 does not answer")
				require.NoError(t, w.cluster.SetNodeDown("pve3", false))

				var destroy pt.Result
				assert.Empty(t, routes(w.writes(func() { destroy = w.Destroy() })))
				require.NoError(t, destroy.Err())
				assert.Contains(t, destroy.Said(), volume+" is not deleted, because it is in use by VM 100 on pve3 (as ide2)")
				w.do(http.MethodPost, "/nodes/pve3/qemu/100/status/start", nil)
			})
		})
	}
}

func TestACopyInADriveOutlastsItsNodeInTheProgram(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		installer := func(node string) program { return imageProgram(props{"url": installerURL, "node": node}) }
		w.MustUp(installer("pve1"))
		w.addGuestWith(100, "pve1", w.volume("image"))
		assert.Contains(t, w.MustUp(installer("pve2")).Said(), "in use by VM 100 on pve1 (as ide2)")
		assert.Len(t, w.files(), 2)
		w.RequireSettled(installer("pve2"))

		w.setByHand(100, "ide2", "none,media=cdrom")
		require.NoError(t, w.Destroy().Err())
		assert.Empty(t, w.files())
	})
}

func TestAnISOInADriveDoesNotGiveItsNameToANewSource(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		named := fileResources()["named image"]
		w.MustUp(program{"file": named})
		w.addGuestWith(100, "pve1", w.volume("file"))
		next := program{"file": edited(named, props{"url": imageSite + "next.iso"})}
		w.refused(next, "in use by VM 100 on pve1 (as ide2)", "another fileName")

		w.setByHand(100, "ide2", "none,media=cdrom")
		w.MustUp(next)
	})
}

func TestAFileThatWasOverwrittenIsNotDeleted(t *testing.T) {
	for kind, r := range fileResources() {
		simulate(t, sim.Options{}, func(w *world) {
			w.MustUp(program{"file": r})
			volume := w.volume("file")
			w.do(http.MethodDelete, "/nodes/pve1/storage/nas1/content/"+volume, nil)
			require.NoError(t, w.cluster.AddVolume(sim.VolumeSpec{ID: volume, Data: []byte("theirs")}))
			assert.Contains(t, w.Destroy().Said(), "overwritten with another file", kind)
			assert.Equal(t, []string{volume}, w.files(), kind)
		})
	}
}

func (w *world) killDuringDownload(p program) {
	w.once("POST download-url", sim.Fault{}, after(time.Second, w.Kill))
	require.Error(w.t, w.Up(p).Err())
	w.cluster.Intercept(nil)
}

func TestAKilledDownloadIsResumedBesideANamesakesFile(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		p, other := program{"file": fileResources()["image"]}, w.namesake()
		other.MustUp(p)
		w.killDuringDownload(p)
		w.MustUp(p)
		assert.Equal(t, 2, w.sentTo("/download-url"))
		assert.ElementsMatch(t, []any{w.volume("file"), other.Output("file", "volume")}, w.files())
	})
}

func TestAFileThatANamesakeHasTakenOverIsNotTakenBack(t *testing.T) {
	for _, kind := range []string{"image", "seed"} {
		t.Run(kind, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				p, other := program{"file": fileResources()[kind]}, w.namesake()
				// State gets the marker from an interrupted run, and a killed one writes the file.
				w.once("POST upload", sim.Fault{Apply: true, Hang: true}, after(time.Second, w.Interrupt))
				require.Error(t, w.Up(p).Err())
				w.cluster.Intercept(func(r sim.Request) sim.Fault {
					releases := r.Method == http.MethodDelete && len(w.files()) == 2
					if releases {
						time.AfterFunc(time.Second, w.Kill)
					}
					return sim.Fault{Hang: releases}
				})
				require.Error(t, w.Up(p).Err())
				w.cluster.Intercept(nil)

				other.MustUp(p)
				w.MustUp(p)
				assert.NotEqual(t, other.Output("file", "volume"), w.volume("file"))
				require.NoError(t, w.Destroy().Err())
				assert.Equal(t, []string{other.Output("file", "volume").(string)}, w.files())
			})
		})
	}
}

func TestAWrittenFileThatANamesakeHasTakenOverIsNeitherKeptNorDeleted(t *testing.T) {
	for _, kind := range []string{"image", "seed"} {
		for _, upFirst := range []bool{true, false} {
			t.Run(fmt.Sprint(kind, " ", upFirst), func(t *testing.T) {
				simulate(t, sim.Options{}, func(w *world) {
					p, other := program{"file": fileResources()[kind]}, w.namesake()
					// State gets the file's size, and the marker stays.
					w.cluster.Intercept(func(r sim.Request) sim.Fault {
						if r.Method == http.MethodDelete {
							time.AfterFunc(time.Second, w.Interrupt)
						}
						return sim.Fault{Hang: r.Method == http.MethodDelete}
					})
					require.Error(t, w.Up(p).Err())
					w.cluster.Intercept(nil)
					require.Len(t, w.files(), 2)

					other.MustUp(p)
					if upFirst {
						w.MustUp(p)
						assert.NotEqual(t, other.Output("file", "volume"), w.volume("file"))
					}
					require.NoError(t, w.Destroy().Err())
					assert.Equal(t, []string{other.Output("file", "volume").(string)}, w.files())
				})
			})
		}
	}
}

func TestAKilledDownloadOfAnotherSourceIsNamed(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		image := fileResources()["image"]
		w.killDuringDownload(program{"file": image})
		said := w.MustUp(program{"file": edited(image, props{"url": imageSite + "next.iso"})}).Said()
		time.Sleep(time.Minute)
		require.Greater(t, len(w.files()), 1)
		for _, file := range w.files() {
			if file != w.volume("file") {
				assert.Contains(t, said, strings.TrimSuffix(file, ".iso"))
			}
		}
	})
}

func TestAFileThatIsRenamedWithAnAliasOutlastsTheNewUserOfItsName(t *testing.T) {
	for kind, r := range fileResources() {
		t.Run(kind, func(t *testing.T) {
			simulate(t, sim.Options{}, func(w *world) {
				renamed := r
				renamed.Aliases = []string{"img"}
				w.MustUp(program{"img": r})
				w.MustUp(program{"old": renamed})
				w.MustUp(program{"old": r, "img": r})
				require.NoError(t, w.DestroyTargets("img").Err())
				assert.Equal(t, []string{w.volume("old")}, w.files())
				w.end(program{"old": r})
			})
		})
	}
}

func TestADownloadThatTheFirstReleaseLeftUnfinishedIsResumed(t *testing.T) {
	simulate(t, sim.Options{}, func(w *world) {
		killed := &referee.Actor{Operation: &referee.Operation{
			Verb: referee.Create, Resource: &referee.Resource{Type: "Image", URN: "urn:pulumi:test::project::virt:proxmox:Image::named-iso"},
		}}
		for _, name := range []string{"virt-pending-46431bf82884ad56.iso", "setup.iso"} {
			form := url.Values{"url": {installerURL}, "content": {"iso"}, "filename": {name}}
			request, err := http.NewRequestWithContext(referee.With(context.Background(), killed), http.MethodPost,
				"https://cluster.test:8006/api2/json/nodes/pve1/storage/nas1/download-url?"+form.Encode(), nil)
			require.NoError(t, err)
			request.Header.Set("Authorization", "PVEAPIToken="+w.cluster.Token())
			reply, err := w.RoundTrip(request)
			require.NoError(t, err)
			require.NoError(t, reply.Body.Close())
			time.Sleep(time.Minute)
		}
		require.Len(t, w.files(), 2)

		w.MustUp(program{"named-iso": {Type: imageToken, Inputs: props{"storage": "nas1", "url": "https://images.test/installer.iso", "fileName": "setup.iso"}}})
		assert.Equal(t, []string{"nas1:iso/setup.iso"}, w.files())
		assert.Equal(t, 2, w.sentTo("/download-url"), "nothing is downloaded again")
	})
}

func TestARepeatedDeleteLeavesASharedFileAlone(t *testing.T) {
	for _, makerGoes := range []bool{true, false} {
		simulate(t, sim.Options{}, func(w *world) {
			p := imageProgram(props{"fileName": "base.qcow2", "node": nil, "nodes": []any{"pve1", "pve2"}})
			goes, stays := w.Stack, w.namesake()
			goes.MustUp(p)
			stays.MustUp(p)
			if !makerGoes {
				goes, stays = stays, goes
			}
			require.NoError(t, w.cluster.SetNodeDown("pve2", true))
			require.Error(t, goes.Destroy().Err())
			require.NoError(t, w.cluster.SetNodeDown("pve2", false))
			require.NoError(t, goes.Destroy().Err())

			stays.RequireSettled(p)
			require.NoError(t, stays.Destroy().Err())
			assert.Empty(t, w.files())
		})
	}
}
