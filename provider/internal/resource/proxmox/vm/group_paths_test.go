package vm

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEverySpellingOfAPathBelowVMReachesTheMembers(t *testing.T) {
	for path, want := range map[string][]string{
		"vm": {"*"}, "*": {"*"}, "vm.tags[*]": {"tags[*]"}, "vm[*]": {"[*]"}, `vm["tags"][0]`: {`["tags"][0]`},
		`["vm"].tags`: {"tags"}, "*.tags": {"tags"}, "vmIds": nil, "nodes[*]": nil,
	} {
		assert.Equal(t, want, belowVM([]string{path}), path)
	}
}
