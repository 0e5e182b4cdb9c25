package input

import (
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzSizesReadBackAsTheyAreWritten(f *testing.F) {
	for _, text := range []string{"40G", " 40 GiB\r\n", "1.5T", ".5g", "9420M", "1k", "0", "40", "64P", "1e9G"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		size, err := ParseSize(text)
		if err != nil {
			return
		}
		require.True(t, size >= 0 && size <= 64*PiB && size%MiB == 0, size)
		again, err := ParseSize(size.String())
		require.NoError(t, err)
		require.Equal(t, size, again)
	})
}

func FuzzPathsSplitAsTheyWereJoined(f *testing.F) {
	f.Add("scsi0", "size")
	f.Add("a.b", `"]\`)
	f.Add("", "[0]")
	f.Fuzz(func(t *testing.T, first, second string) {
		SplitPath(first)
		if utf8.ValidString(first) && utf8.ValidString(second) { // Pulumi sends nothing else.
			require.Equal(t, []string{"tags", first, second}, SplitPath(JoinPath("tags", first, second)))
		}
	})
}
