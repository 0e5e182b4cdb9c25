package imagefile

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatFollowsAGzipStream(t *testing.T) {
	packed := pack(t, Gzip, disk)
	signature := "# some certificateFWx0" + strings.Repeat("\x00", 11) + "\x22"
	for name, c := range map[string]struct{ file, want string }{
		"a signature":                {packed + signature, disk},
		"padding":                    {packed + strings.Repeat("\x00", 512), disk},
		"another stream":             {packed + packed + signature, disk + disk},
		"a stream that is cut short": {packed + packed[:len(packed)/2], ""},
		"the first byte of a stream": {packed + packed[:1], ""},
		"too much for a signature":   {packed + strings.Repeat("x", headSize), ""},
	} {
		t.Run(name, func(t *testing.T) {
			staged, err := StageFile(t.Context(), writeFile(t, "router.img.gz", c.file), sumOf(c.file))
			if c.want == "" {
				require.ErrorContains(t, err, "damaged or cut short")
				return
			}
			require.NoError(t, err)
			defer staged.Close()
			got, err := io.ReadAll(io.NewSectionReader(staged, 0, staged.Size))
			require.NoError(t, err)
			assert.Equal(t, sumOf(c.want), sumOf(string(got)))
		})
	}
}
