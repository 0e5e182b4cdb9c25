package sweep

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"os"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	// sampleVariable holds any whole number. It chooses the sample, so that a run can be repeated.
	sampleVariable = "VIRT_SWEEP_SAMPLE"
	// The cases are dealt into this many samples, or into more with -short.
	samples, shortSamples = 8, 64
)

// sample is one of several parts of the sweep, which have no case in common and together have all.
type sample struct{ index, of uint64 }

var whole = sample{index: 0, of: 1}

func chooseSample(t *testing.T) sample {
	if os.Getenv("VIRT_TEST_LONG") == "1" || *only != "" {
		return whole
	}
	number, err := strconv.ParseUint(cmp.Or(os.Getenv(sampleVariable), "0"), 10, 64)
	require.NoError(t, err, sampleVariable)
	if testing.Short() {
		return sample{number % shortSamples, shortSamples}
	}
	return sample{number % samples, samples}
}

func (s sample) String() string {
	if s == whole {
		return "the whole sweep"
	}
	return fmt.Sprintf("one of %d samples (%s=%d)", s.of, sampleVariable, s.index)
}

// has goes by the name of a case, which is the same in every run. It also applies -case.
func (s sample) has(c trial) bool {
	if *only != "" {
		return regexp.MustCompile(*only).MatchString(c.String())
	}
	return uint64(crc32.ChecksumIEEE(fmt.Append(nil, c.name, c.fault, c.at)))%s.of == s.index
}

func TestEachCaseIsInExactlyOneSample(t *testing.T) {
	for nth := range 100 {
		c := trial{fault: death, at: point{nth: nth}}
		homes := 0
		for index := range uint64(samples) {
			if (sample{index, samples}).has(c) {
				homes++
			}
		}
		assert.Equal(t, 1, homes, "%s", c)
	}
}
