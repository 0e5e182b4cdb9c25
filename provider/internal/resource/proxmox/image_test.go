package proxmox_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/pulumi/pulumi/sdk/v3/go/common/resource/asset"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/ulikunitz/xz"

	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

const (
	imageToken = "virt:proxmox:Image"
	imageSite  = "https://" + webHost + "/"
	imageURL   = imageSite + "debian-12.qcow2"
)

var (
	imageQcow2 = append([]byte("QFI\xfb"), make([]byte, 4096)...)
	imageRaw   = bytes.Repeat([]byte("disk"), 1024)
)

// imageProgram declares one Image on pve1's local storage. A nil input is left out.
func imageProgram(inputs providertest.Props) providertest.Program {
	all := providertest.Props{"storage": "local", "node": "pve1", "url": imageURL}
	maps.Copy(all, inputs)
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	return providertest.Program{"image": {Type: imageToken, Inputs: all}}
}

func imageOnNodes(nodes ...any) providertest.Program {
	return imageProgram(providertest.Props{"node": nil, "nodes": nodes})
}

func imageAsset(t testing.TB, name string, content []byte) *asset.Asset {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	file, err := asset.FromPath(path)
	require.NoError(t, err)
	return file
}

func imageChecksum(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func imageDownloads(downloads map[string]proxmoxsim.Download) proxmoxsim.Options {
	return proxmoxsim.Options{Spec: &proxmoxsim.Spec{Downloads: downloads}}
}

func forcedReplacement(program providertest.Program) providertest.Program {
	forced := providertest.Program{}
	for name, r := range program {
		r.Replace = true
		forced[name] = r
	}
	return forced
}

func TestImageIsDownloadedUnderAStableNameThatPreviewKnows(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		program := imageProgram(nil)
		preview := w.Preview(program)
		require.NoError(t, preview.Err())
		assert.Contains(t, preview.Said(), "download "+imageURL+" to storage local on pve1")
		assert.Empty(t, w.files())

		up := w.MustUp(program)
		// The name must never change: it is how a later version finds this file.
		assert.Equal(t, "local:import/debian-12-655da27d62ae.qcow2", w.volume("image"))
		assert.Equal(t, w.volume("image"), providertest.Plain(preview.Outputs["image"].Get("volume")))
		assert.Equal(t, "350M", w.Output("image", "size"))
		assert.Equal(t, []string{"pve1 " + w.volume("image")}, w.files())
		assert.Contains(t, strings.Join(up.Statuses, "\n"), "%")
		w.RequireSettled(program)

		require.NoError(t, w.Destroy().Err())
		assert.Empty(t, w.files())
	})
}

func TestImageSourcesWithRealNamesJustWork(t *testing.T) {
	var packed bytes.Buffer
	packer, err := xz.NewWriter(&packed)
	require.NoError(t, err)
	_, err = packer.Write(imageQcow2)
	require.NoError(t, err)
	require.NoError(t, packer.Close())
	options := imageDownloads(map[string]proxmoxsim.Download{imageSite + "noble.img": {Data: imageQcow2}, imageSite + "plain.img": {Data: imageRaw}})

	const markers = 1
	for want, sample := range map[string]struct {
		inputs             providertest.Props
		downloads, uploads int
	}{
		`import/noble-\w+\.qcow2`:  {providertest.Props{"url": imageSite + "noble.img"}, 1, 0},
		`import/plain-\w+\.raw`:    {providertest.Props{"url": imageSite + "plain.img"}, 2, 0},
		`iso/netinst-\w+\.iso`:     {providertest.Props{"url": imageSite + "netinst.iso.gz?mirror=1"}, 1, 0},
		`import/coreos-\w+\.qcow2`: {providertest.Props{"url": imageSite + "coreos.qcow2.xz", "checksum": imageChecksum(packed.Bytes())}, 0, 1},
		`import/built-\w+\.qcow2`:  {providertest.Props{"url": nil, "file": imageAsset(t, "built.img", imageQcow2)}, 0, 1},
		`import/packed-\w+\.qcow2`: {providertest.Props{"url": nil, "file": imageAsset(t, "packed.xz", packed.Bytes())}, 0, 1},
		`import/ubuntu\.qcow2`:     {providertest.Props{"url": imageSite + "noble.img", "fileName": "ubuntu.img"}, 1, 0},
		`iso/tools\.iso`:           {providertest.Props{"url": imageSite + "get?id=7", "fileName": "tools.iso"}, 1, 0},
	} {
		simulate(t, options, func(w *world) {
			w.web = http.NewFileTransportFS(fstest.MapFS{"coreos.qcow2.xz": {Data: packed.Bytes()}})
			program := imageProgram(sample.inputs)
			w.MustUp(program)

			assert.Regexp(t, "^local:"+want+"$", w.volume("image"))
			assert.Equal(t, []string{"pve1 " + w.volume("image")}, w.files())
			assert.Equal(t, []int{sample.downloads, sample.uploads + markers}, []int{w.sentTo("/download-url"), w.sentTo("/upload")}, want)
			w.RequireSettled(program)
		})
	}
}

func TestImageMistakesAreRefusedInPreview(t *testing.T) {
	for want, inputs := range map[string]providertest.Props{
		`Did you mean "pve1"`:                              {"node": "pve11"},
		`does not take content of type "import"`:           {"storage": "local-lvm"},
		`Did you mean "local"`:                             {"storage": "locl", "url": providertest.Unknown{Value: imageURL}},
		"cannot be set beside node":                        {"nodes": []any{"pve2"}},
		"is empty":                                         {"node": nil, "nodes": []any{}},
		"is required, unless file, template or oci is set": {"url": nil},
		"is needed to put the image":                       {"url": nil, "fileName": "a.iso"},
		"cannot be set beside url":                         {"file": imageAsset(t, "a.raw", imageRaw)},
		"starts with https://":                             {"url": "./debian.qcow2"},
		"the URL does not say what it serves":              {"url": imageSite + "latest"},
		"cannot be used as an image":                       {"url": imageSite + "debian.zip"},
		"the source is a qcow2 image":                      {"fileName": "a.raw"},
		"letters, digits, dots":                            {"fileName": "../a.qcow2"},
		"has 64 hex digits":                                {"checksum": "sha256:abc"},
		"its name says qcow2":                              {"url": nil, "file": imageAsset(t, "a.qcow2", imageRaw)},
		"ends in .raw, but the image is qcow2":             {"url": nil, "file": imageAsset(t, "a.img", imageQcow2), "fileName": "a.raw"},
	} {
		simulate(t, proxmoxsim.Options{}, func(w *world) {
			assert.ErrorContains(t, w.Preview(imageProgram(inputs)).Err(), want)
			assert.Error(t, w.Up(imageProgram(inputs)).Err())
			assert.Zero(t, w.sentTo("/upload")+w.sentTo("/download-url"))
			assert.Empty(t, w.Names())
		})
	}
}

func TestAServerTooOldToImportNamesTheWayOutAndStillTakesISOs(t *testing.T) {
	simulate(t, proxmoxsim.Options{Version: "8.2"}, func(w *world) {
		assert.ErrorContains(t, w.Preview(imageProgram(nil)).Err(), "takes 8.4 or later. Upgrade the cluster")
		w.MustUp(imageProgram(providertest.Props{"url": imageSite + "netinst.iso"}))
	})
}

func TestAFailedImageLeavesNothing(t *testing.T) {
	options := imageDownloads(map[string]proxmoxsim.Download{imageURL: {Data: imageQcow2}, imageSite + "gone.iso": {Status: http.StatusNotFound}})
	wrong := imageChecksum(nil)
	for want, inputs := range map[string]providertest.Props{
		"ERROR 404":                       {"url": imageSite + "gone.iso", "fileName": "gone.iso"},
		"as published":                    {"checksum": wrong},
		"checksum mismatch: the file has": {"checksum": wrong, "url": nil, "file": imageAsset(t, "a.raw", imageRaw)},
	} {
		simulate(t, options, func(w *world) {
			assert.ErrorContains(t, w.Up(imageProgram(inputs)).Err(), want)
			assert.Empty(t, w.files())
			assert.Empty(t, w.Names())
		})
	}
}

func TestImageNodesChangeInPlace(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.MustUp(imageProgram(nil))
		volume := w.volume("image")
		assert.Empty(t, w.Preview(imageOnNodes("pve1", "pve1")).Ops)

		assert.Equal(t, "update", w.MustUp(imageOnNodes("pve3", "pve2")).Ops["image"])
		assert.Equal(t, []string{"pve2 " + volume, "pve3 " + volume}, w.files())
		w.RequireSettled(imageOnNodes("pve2", "pve3"))

		w.MustUp(imageProgram(providertest.Props{"node": nil}))
		assert.Len(t, w.files(), 3)
		assert.Equal(t, 4, w.sentTo("/download-url"))
	})
}

func TestASharedStorageHoldsOneCopyOfAnImage(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.MustUp(imageProgram(providertest.Props{"storage": "nas1", "node": nil, "nodes": []any{"pve2", "pve3"}}))
		w.MustUp(imageProgram(providertest.Props{"storage": "nas1", "node": "pve3"}))
		assert.Equal(t, []string{w.volume("image")}, w.files())
		assert.Equal(t, 1, w.sentTo("/download-url"))

		require.NoError(t, w.cluster.SetNodeDown("pve3", true))
		require.NoError(t, w.Destroy().Err())
		require.NoError(t, w.cluster.SetNodeDown("pve3", false))
		assert.Empty(t, w.files())
	})
}

func TestOnlyNewContentANewNameOrANewStorageReplacesAnImage(t *testing.T) {
	sum := imageChecksum(imageQcow2)
	file := func(content []byte) providertest.Props {
		return providertest.Props{"url": nil, "file": imageAsset(t, "a.img", content)}
	}
	for name, sample := range map[string]struct {
		before, after providertest.Props
		want          string
	}{
		"respelt checksum": {providertest.Props{"checksum": sum}, providertest.Props{"checksum": strings.ToUpper(sum[7:]) + "  a\n"}, ""},
		"moved file":       {file(imageRaw), file(imageRaw), ""},
		"another mirror":   {providertest.Props{"checksum": sum}, providertest.Props{"checksum": sum, "url": imageSite + "m/a.qcow2"}, "update"},
		"respelt name":     {providertest.Props{"fileName": "a"}, providertest.Props{"fileName": "a.qcow2"}, "update"},
		"another URL":      {nil, providertest.Props{"url": imageSite + "13/debian-12.qcow2"}, "replace"},
		"under one name":   {providertest.Props{"fileName": "a"}, providertest.Props{"fileName": "a", "url": imageSite + "b.qcow2"}, "replace"},
		"new checksum":     {nil, providertest.Props{"checksum": sum}, "replace"},
		"edited file":      {file(imageRaw), file(imageQcow2), "replace"},
		"another name":     {nil, providertest.Props{"fileName": "a"}, "replace"},
		"another storage":  {nil, providertest.Props{"storage": "nas1"}, "replace"},
	} {
		simulate(t, proxmoxsim.Options{}, func(w *world) {
			w.MustUp(imageProgram(sample.before))
			assert.Equal(t, sample.want, w.MustUp(imageProgram(sample.after)).Ops["image"], name)
			require.Len(t, w.files(), 1, name)
			assert.Contains(t, w.files()[0], w.volume("image"))
			w.RequireSettled(imageProgram(sample.after))
		})
	}
}

func TestAnUnknownValueDoesNotReplaceAnImage(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.MustUp(imageProgram(nil))
		preview := w.Preview(imageProgram(providertest.Props{"url": providertest.Unknown{Value: imageURL}, "storage": providertest.Unknown{Value: "local"}}))
		require.NoError(t, preview.Err())
		assert.Equal(t, "update", preview.Ops["image"])
	})
}

func TestAReplacedImageSparesItsSuccessorsFile(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.MustUp(imageOnNodes("pve1", "pve2"))
		assert.Equal(t, "replace", w.MustUp(forcedReplacement(imageProgram(nil))).Ops["image"])
		assert.Equal(t, []string{"pve1 " + w.volume("image")}, w.files())
		assert.Equal(t, 3, w.sentTo("/download-url"))

		w.cluster.SetDownload(imageURL, proxmoxsim.Download{Size: 400 * proxmoxsim.MiB})
		w.MustUp(forcedReplacement(imageProgram(nil)))
		assert.Equal(t, "400M", w.Output("image", "size"), "a replacement picks up what the URL serves now")

		w.cluster.SetDownload(imageURL, proxmoxsim.Download{Status: http.StatusNotFound})
		w.fails(w.Up(forcedReplacement(imageProgram(nil))), "404")
		assert.Equal(t, []string{"pve1 " + w.volume("image")}, w.files(), "a dead URL does not cost the file")

		require.NoError(t, w.Destroy().Err())
		assert.Empty(t, w.files())
	})
}

func TestAnImageWithAChosenNameIsReplacedByItsOwnSuccessorOnly(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		program := imageProgram(providertest.Props{"fileName": "a"})
		w.MustUp(program)
		w.MustUp(forcedReplacement(program))
		w.MustUp(forcedReplacement(program))
		assert.Regexp(t, `^pve1 local:import/a.qcow2( pve1 local:import/virt-shared-\S+){2}$`, strings.Join(w.files(), " "))

		program["twin"] = program["image"]
		assert.ErrorContains(t, w.Up(program).Err(), "exists already")
		w.destroy()
	})
}

func TestSomeoneElsesFileIsNeitherOverwrittenNorDeleted(t *testing.T) {
	const volume = "local:import/a.raw"
	program := imageProgram(providertest.Props{
		"url": nil, "file": imageAsset(t, "a.raw", imageRaw), "fileName": "a.raw", "node": nil, "nodes": []any{"pve1", "pve2"},
	})
	theirs := proxmoxsim.VolumeSpec{ID: volume, Node: "pve2", Data: []byte("theirs")}
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		require.NoError(t, w.cluster.AddVolume(theirs))
		assert.ErrorContains(t, w.Preview(program).Err(), "pulumi import virt:proxmox:Image NAME "+volume)
		assert.ErrorContains(t, w.Up(program).Err(), volume+" on pve2 exists already")
		assert.Zero(t, w.sentTo("/upload"))
	})
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.MustUp(program)
		w.do(http.MethodDelete, "/nodes/pve2/storage/local/content/"+volume, nil)
		require.NoError(t, w.cluster.AddVolume(theirs))

		destroy := w.Destroy()
		require.NoError(t, destroy.Err())
		assert.Contains(t, destroy.Said(), "overwritten with another file")
		assert.Equal(t, []string{"pve2 " + volume}, w.files())
		assert.ErrorContains(t, w.Up(program).Err(), "exists already", "our earlier file of that name does not vouch for this one")
	})
}

func TestRefreshNoticesAMissingCopyOfAnImage(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		program := imageOnNodes("pve1", "pve2")
		w.MustUp(program)
		deleteOn := func(node string) {
			w.do(http.MethodDelete, "/nodes/"+node+"/storage/local/content/"+w.volume("image"), nil)
		}
		deleteOn("pve2")
		require.NoError(t, w.Refresh().Err())
		assert.Equal(t, "update", w.MustUp(program).Ops["image"])
		assert.Len(t, w.files(), 2)
		w.RequireSettled(program)

		deleteOn("pve1")
		deleteOn("pve2")
		require.NoError(t, w.Refresh().Err())
		assert.Empty(t, w.Names())
	})
}

func TestAnImageOnANodeThatIsDownIsNotGone(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.MustUp(imageOnNodes("pve2"))
		volume := w.volume("image")
		require.NoError(t, w.cluster.SetNodeDown("pve2", true))

		refresh := w.Refresh()
		require.NoError(t, refresh.Err())
		assert.Contains(t, refresh.Said(), "stays in state")
		w.MustUp(imageOnNodes("pve2", "pve3"))
		assert.ErrorContains(t, w.Destroy().Err(), volume+" on pve2 is left")

		require.NoError(t, w.cluster.SetNodeDown("pve2", false))
		assert.Equal(t, []string{"pve2 " + volume}, w.files())
		require.NoError(t, w.Destroy().Err())
		assert.Empty(t, w.files())
	})
}

func TestAnImageIsNotGoneFromAnotherCluster(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.MustUp(imageProgram(nil))
		other, err := proxmoxsim.New(proxmoxsim.Options{})
		require.NoError(t, err)
		defer other.Close()
		w.cluster, w.Config = other, providertest.Props{"proxmox": providertest.Props{"apiToken": other.Token()}}

		assert.ErrorContains(t, w.Refresh().Err(), "is not the cluster")
		assert.ErrorContains(t, w.Destroy().Err(), "is not the cluster")
		assert.Equal(t, []string{"image"}, w.Names())
	})
}

func TestAnImageIsImportedByItsVolumeID(t *testing.T) {
	const volume = "local:iso/Debian+12.img"
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		for _, node := range []string{"pve2", "pve3"} {
			require.NoError(t, w.cluster.AddVolume(proxmoxsim.VolumeSpec{ID: volume, Node: node, Data: imageRaw}))
		}
		_, err := w.Import("image", imageToken, "pve1/"+volume)
		require.Error(t, err)
		_, err = w.Import("image", imageToken, "local-lvm:vm-100-disk-0")
		require.ErrorContains(t, err, "is not the id of a file")

		imported, err := w.Import("image", imageToken, volume)
		require.NoError(t, err)
		assert.Equal(t, providertest.Props{"storage": "local", "nodes": []any{"pve2", "pve3"}, "fileName": "Debian+12.img"}, imported.Inputs)
		w.RequireSettled(providertest.Program{"image": imported})

		sourced := imageProgram(providertest.Props{"url": imageSite + "netinst.iso", "node": "pve2"})
		assert.Equal(t, "update", w.MustUp(sourced).Ops["image"])
		assert.Equal(t, []string{"pve2 " + volume}, w.files())
		assert.Zero(t, w.sentTo("/download-url"))
		w.RequireSettled(sourced)
	})
}

func TestATransferWhoseAnswerIsLostIsLookedAtBeforeItIsRepeated(t *testing.T) {
	for call, inputs := range map[string]providertest.Props{
		"/download-url": {"fileName": "a"},
		"/upload":       {"url": nil, "file": imageAsset(t, "a.raw", imageRaw)},
	} {
		simulate(t, proxmoxsim.Options{}, func(w *world) {
			var sent atomic.Int32
			w.cluster.Intercept(func(r proxmoxsim.Request) proxmoxsim.Fault {
				isMarker := strings.HasPrefix(r.Params.Get("filename"), "virt-pending-")
				if strings.HasSuffix(r.Path, call) && !isMarker && sent.Add(1) == 1 {
					return proxmoxsim.Fault{LoseReply: true, Delay: time.Second}
				}
				return proxmoxsim.Fault{}
			})
			w.MustUp(imageProgram(inputs))
			assert.EqualValues(t, 1, sent.Load())
			assert.Equal(t, []string{"pve1 " + w.volume("image")}, w.files())
		})
	}
}

func TestAnUploadThatGetsNoAnswerEnds(t *testing.T) {
	simulate(t, proxmoxsim.Options{}, func(w *world) {
		w.failFirst(100, "/upload", proxmoxsim.Fault{Hang: true})
		err := w.Up(imageProgram(providertest.Props{"url": nil, "file": imageAsset(t, "a.raw", imageRaw)})).Err()
		assert.ErrorContains(t, err, "nothing has moved for 2m0s")
		assert.Equal(t, []string{"image"}, w.Names(), "the file may yet appear")
		require.NoError(t, w.Destroy().Err())
	})
}

func TestALongDownloadOutlastsTheDefaultDeadlineButNotTheUsers(t *testing.T) {
	options := imageDownloads(map[string]proxmoxsim.Download{imageURL: {Size: 240 * proxmoxsim.GiB}})
	simulate(t, options, func(w *world) {
		program := imageProgram(nil)
		hurried := program["image"]
		hurried.Timeout = time.Minute
		assert.ErrorContains(t, w.Up(providertest.Program{"image": hurried}).Err(), "deadline of 1m0s passed")
		time.Sleep(time.Hour)
		assert.Empty(t, w.files(), "the download was stopped")

		start := time.Now()
		w.MustUp(program)
		assert.Greater(t, time.Since(start), 30*time.Minute)
	})
}

func TestInterruptingADownloadReturnsAtOnceAndLeavesNothing(t *testing.T) {
	options := imageDownloads(map[string]proxmoxsim.Download{imageURL: {Size: 10 * proxmoxsim.GiB}})
	simulate(t, options, func(w *world) {
		start := time.Now()
		time.AfterFunc(10*time.Second, w.Interrupt)
		assert.ErrorContains(t, w.Up(imageProgram(providertest.Props{"fileName": "a"})).Err(), "interrupted")
		assert.Less(t, time.Since(start), 15*time.Second)

		time.Sleep(time.Hour)
		assert.Empty(t, w.files())
		assert.Empty(t, w.Names())
	})
}

func TestAnImageRunCanBeCutShortAnywhere(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	file := imageAsset(t, "a.raw", imageRaw)
	for name, inputs := range map[string]providertest.Props{
		"download":       {},
		"named download": {"fileName": "a"},
		"named upload":   {"fileName": "a", "url": nil, "file": file},
	} {
		inputs["node"], inputs["nodes"] = nil, []any{"pve1", "pve2"}
		t.Run(name, func(t *testing.T) {
			cutAtEveryWrite(t, func(*world) providertest.Program { return imageProgram(inputs) }, func(*world) {}, func(w *world) {
				assert.Equal(w.t, []string{"pve1 " + w.volume("image"), "pve2 " + w.volume("image")}, w.files())
			})
		})
	}
}
