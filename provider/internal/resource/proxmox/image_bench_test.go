package proxmox_test

import (
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulumivirt/pulumi-virt/provider/internal/httpclient"
	"github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

// BenchmarkImageUploadMemory uploads 2 GiB over HTTPS on loopback. The peak is that of the
// whole process, which holds the simulator as well as the provider.
func BenchmarkImageUploadMemory(b *testing.B) {
	const size, limitMiB = 2 << 30, 150
	// Writing 5 resets the peak, which other benchmarks may have raised.
	if err := os.WriteFile("/proc/self/clear_refs", []byte("5"), 0); err != nil {
		b.Skipf("the peak of resident memory can be measured only on Linux: %v", err)
	}
	file := imageAsset(b, "large.raw", imageRaw)
	require.NoError(b, os.Truncate(file.Path, size))
	sim, err := proxmoxsim.New(proxmoxsim.Options{Speed: 100})
	require.NoError(b, err)
	defer sim.Close()
	endpoint, err := sim.Listen("")
	require.NoError(b, err)
	stack := providertest.NewStack(b, httpclient.Host{}, endpoint.Env)

	b.SetBytes(size)
	for b.Loop() {
		stack.MustUp(imageProgram(providertest.Props{"url": nil, "file": file}))
		require.Equal(b, "2G", stack.Output("image", "size"))
		require.NoError(b, stack.Destroy().Err())
	}

	status, err := os.ReadFile("/proc/self/status")
	require.NoError(b, err)
	peakKiB, err := strconv.ParseFloat(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(string(status))[1], 64)
	require.NoError(b, err)
	b.ReportMetric(peakKiB/1024, "peak-MiB")
	require.Less(b, peakKiB/1024, float64(limitMiB))
}
