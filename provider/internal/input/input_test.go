package input

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSizesAreReadAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]Size{
		"40G": 40 * GiB, "40g": 40 * GiB, " 40 GiB\r\n": 40 * GiB, "\ufeff40GB": 40 * GiB, "9420M": 9420 * MiB, "1.5T": 1536 * GiB, "0": 0, "1K": MiB,
	} {
		size, err := ParseSize(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, size, text)
	}
	for text, want := range map[string]string{"40": "40M for MiB or 40G for GiB", "-1G": "not a size", "1,5T": "not a size", "": "not a size", "99999P": "limit"} {
		_, err := ParseSize(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestPathsMatchByKeyNotByText(t *testing.T) {
	paths := Paths{"disks.scsi1", `tags["a.b"]`, "nics.*.mac"}
	for path, want := range map[string][2]bool{
		"disks.scsi1.size": {true, true}, "disks.scsi10": {false, false}, "disks": {false, true},
		JoinPath("tags", "a.b"): {true, true}, "tags.a": {false, false}, "nics.net3.mac": {true, true},
	} {
		assert.Equal(t, want, [2]bool{paths.Covers(path), paths.Touches(path)}, path)
	}
}
