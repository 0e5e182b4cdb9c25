package imagefile

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/ulikunitz/xz"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// disk has data at both ends of a long run of zeros, and ends in another.
var disk = "boot" + strings.Repeat("\x00", 300_000) + "data" + strings.Repeat("\x00", 200_000)

// diskBzip2 is disk as bzip2 packs it, since Go has no writer for that.
const diskBzip2 = "425a68393141592653591cb894e3000f55c580c00000043400840000082000508604052a4d1e53410bbc10b7b5554a733ef335b91255f8bb9229c28480e5c4a718"

func pack(t *testing.T, compression Compression, content string) string {
	t.Helper()
	var (
		out bytes.Buffer
		w   io.WriteCloser
		err error
	)
	switch compression {
	case Gzip:
		w = gzip.NewWriter(&out)
	case XZ:
		w, err = xz.NewWriter(&out)
	case Zstd:
		w, err = zstd.NewWriter(&out)
	case Bzip2:
		packed, err := hex.DecodeString(diskBzip2)
		require.NoError(t, err)
		return string(packed)
	default:
		return content
	}
	require.NoError(t, err)
	_, err = io.WriteString(w, content)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return out.String()
}

func writeFile(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func sumOf(content string) Checksum {
	return Checksum{"sha256", fmt.Sprintf("%x", sha256.Sum256([]byte(content)))}
}

func assertHolds(t *testing.T, want string, staged *Staged) {
	t.Helper()
	defer staged.Close()
	got, err := io.ReadAll(io.NewSectionReader(staged, 0, staged.Size))
	require.NoError(t, err)
	assert.Equal(t, sumOf(want), sumOf(string(got)))
	assert.Equal(t, sumOf(want).Hex, staged.SHA256)
}

func TestRealNamesAreUnderstood(t *testing.T) {
	for file, want := range map[string]Name{
		"/noble/noble-server-cloudimg-amd64.img":  {Stem: "noble-server-cloudimg-amd64", Img: true},
		"debian-12-genericcloud-amd64.qcow2":      {Stem: "debian-12-genericcloud-amd64", Format: QCOW2},
		"/v1.9.0/nocloud-amd64.raw.xz":            {Stem: "nocloud-amd64", Format: Raw, Compression: XZ},
		"fedora-coreos-41.1-qemu.x86_64.qcow2.xz": {Stem: "fedora-coreos-41.1-qemu.x86_64", Format: QCOW2, Compression: XZ},
		"flatcar_production_qemu_image.img.bz2":   {Stem: "flatcar_production_qemu_image", Img: true, Compression: Bzip2},
		`C:\Users\me\Win 11 (24H2).ISO`:           {Stem: "Win_11_24H2", Format: ISO},
		"rootfs.tar.xz":                           {Stem: "rootfs", Format: "tar.xz"},
		"/download/":                              {Stem: "image"},
		strings.Repeat("a", 300) + ".vmdk.zst":    {Stem: strings.Repeat("a", maxStem), Format: VMDK, Compression: Zstd},
	} {
		name, err := ParseName(file)
		require.NoError(t, err)
		assert.Equal(t, want, name)
	}
	for _, file := range []string{"a.zip", "a.ova", "a.vhdx"} {
		_, err := ParseName(file)
		assert.ErrorContains(t, err, "cannot be used as an image")
	}
}

func TestURLsAreCheckedAndShownWithoutCredentials(t *testing.T) {
	u, err := ParseURL("HTTPS://me:hunter2@Images.Example/a b.iso?token=hunter2#top")
	require.NoError(t, err)
	assert.Equal(t, "https://images.example/a%20b.iso", Public(u))

	for _, text := range []string{"images.example/a.iso", "ftp://me:hunter2@images.example/a.iso", "https://me:hunter2@/%"} {
		_, err := ParseURL(text)
		require.ErrorContains(t, err, "https://")
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestChecksumsAreReadAsTheyArePublished(t *testing.T) {
	want := sumOf("a")
	for _, text := range []string{
		"sha256:%s", "\ufeff SHA-256: %s\r\n", "sha256=%s", "%s", "%s *debian.iso\n", "SHA256 (Fedora (x).qcow2) = %s",
	} {
		got, err := ParseChecksum(fmt.Sprintf(text, strings.ToUpper(want.Hex)))
		require.NoError(t, err, text)
		assert.Equal(t, want, got)
	}
	for text, reason := range map[string]string{
		"sha512:" + want.Hex:                "has 128 hex digits, and this one has 64",
		"abc":                               "md5, sha1",
		"https://images.example/SHA256SUMS": "must be one checksum",
		want.Hex + "  a.iso\n" + want.Hex + "  b.iso": "must be one checksum",
	} {
		_, err := ParseChecksum(text)
		assert.ErrorContains(t, err, reason)
	}
}

func TestEveryCompressionIsUnpackedWhateverTheName(t *testing.T) {
	for _, compression := range []Compression{"", Gzip, XZ, Zstd, Bzip2} {
		packed := pack(t, compression, disk)
		path, scratch := writeFile(t, "disk.img", packed), t.TempDir()
		t.Setenv("TMPDIR", scratch)

		staged, err := StageFile(t.Context(), path, sumOf(packed))
		require.NoError(t, err, compression)
		left, err := os.ReadDir(scratch)
		require.NoError(t, err)
		assert.Empty(t, left, "a kill would leave nothing")
		assert.Equal(t, Raw, staged.Format)
		assertHolds(t, disk, staged)
		assert.FileExists(t, path)
	}
}

func TestContentDecidesTheFormat(t *testing.T) {
	iso := strings.Repeat("\x00", 0x8001) + "CD001"
	for _, sample := range []struct {
		name, content string
		want          Format
	}{
		{"ubuntu.img", "QFI\xfb", QCOW2},
		{"misnamed.raw.gz", pack(t, Gzip, "QFI\xfb"), QCOW2},
		{"disk", "KDMV", VMDK},
		{"installer.img", iso, ISO},
		{"hybrid.raw", iso, Raw},
	} {
		format, err := SniffFile(writeFile(t, sample.name, sample.content))
		require.NoError(t, err)
		assert.Equal(t, sample.want, format, sample.name)
	}
}

func TestWhatIsNoImageIsRefused(t *testing.T) {
	hungry := []byte(pack(t, XZ, disk))
	hungry[16] = 36 // The dictionary of the first block, as 1 GiB.
	samples := map[string]string{
		"":                                     "is empty",
		"<!DOCTYPE html><p>Sign in":            "web page",
		"PK\x03\x04":                           "an archive",
		"vhdxfile":                             "qemu-img convert",
		string(hungry):                         "more than 128M of memory",
		"\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00": "more than 128M of memory",
	}
	for _, compression := range []Compression{Gzip, XZ, Zstd, Bzip2} {
		packed := pack(t, compression, disk)
		for _, missing := range []int{1, 12, len(packed) / 2} {
			samples[packed[:len(packed)-missing]] = "damaged or cut short"
		}
	}
	for content, want := range samples {
		_, err := StageFile(t.Context(), writeFile(t, "disk.raw", content), Checksum{})
		assert.ErrorContains(t, err, want, "%.20q (%d bytes)", content, len(content))
	}
	_, err := StageFile(t.Context(), writeFile(t, "disk.qcow2", disk), Checksum{})
	assert.ErrorContains(t, err, "its name says qcow2")
	_, err = StageFile(t.Context(), writeFile(t, "disk.raw.gz", pack(t, Gzip, disk)), sumOf(disk))
	assert.ErrorContains(t, err, "before decompression")
}

func TestUnpackingStopsAtTheLimit(t *testing.T) {
	_, transfer := Watch(t.Context(), "unpacking")
	defer transfer.Stop()
	_, err := stager{transfer: transfer, limit: 256 * input.KiB}.stage(strings.NewReader(pack(t, Zstd, disk)), nil)
	assert.ErrorContains(t, err, "more than the limit of 256K")
}

type serve func(*http.Request) (status int, body io.Reader)

func (s serve) RoundTrip(r *http.Request) (*http.Response, error) {
	status, body := s(r)
	return &http.Response{StatusCode: status, Body: io.NopCloser(body), ContentLength: -1}, nil
}

func stageFrom(ctx context.Context, server serve, want Checksum) (*Staged, error) {
	u, err := ParseURL("https://me:hunter2@images.example/disk.raw.xz?token=hunter2")
	if err != nil {
		return nil, err
	}
	return StageURL(ctx, &http.Client{Transport: server}, u, want)
}

func TestADownloadThatBreaksOffStartsAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		packed, requests := pack(t, XZ, disk), 0
		staged, err := stageFrom(t.Context(), func(*http.Request) (int, io.Reader) {
			requests++
			switch requests {
			case 1:
				return http.StatusBadGateway, http.NoBody
			case 2:
				return http.StatusOK, io.MultiReader(strings.NewReader(packed[:40]), iotest.ErrReader(io.ErrUnexpectedEOF))
			}
			return http.StatusOK, strings.NewReader(packed)
		}, sumOf(packed))
		require.NoError(t, err)
		assertHolds(t, disk, staged)
	})
}

func TestAMissingDownloadFailsAtOnceWithoutItsCredentials(t *testing.T) {
	requests := 0
	_, err := stageFrom(t.Context(), func(*http.Request) (int, io.Reader) {
		requests++
		return http.StatusNotFound, http.NoBody
	}, Checksum{})
	require.ErrorContains(t, err, "404 Not Found")
	assert.NotContains(t, err.Error(), "hunter2")
	assert.Equal(t, 1, requests)
}

type silence struct{ ctx context.Context }

func (s silence) Read([]byte) (int, error) {
	<-s.ctx.Done()
	return 0, s.ctx.Err()
}

func TestASilentDownloadEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent := func(r *http.Request) (int, io.Reader) { return http.StatusOK, silence{r.Context()} }
		_, err := stageFrom(t.Context(), silent, Checksum{})
		assert.ErrorContains(t, err, "nothing has moved for 2m0s")

		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		start := time.Now()
		_, err = stageFrom(ctx, silent, Checksum{})
		assert.ErrorIs(t, err, lifecycle.ErrInterrupted)
		assert.Equal(t, time.Second, time.Since(start))
	})
}
