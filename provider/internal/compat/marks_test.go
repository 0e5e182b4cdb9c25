package compat

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
)

// ourWord finds a mark in a text. No input of the programs below has it.
var ourWord = regexp.MustCompile(`(?i)pulumi|virt-`)

// marks collects every mark that is on a server at any moment.
type marks struct {
	mu   sync.Mutex
	seen map[string]bool
}

func (m *marks) add(format string, args ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.seen == nil {
		m.seen = map[string]bool{}
	}
	m.seen[fmt.Sprintf(format, args...)] = true
}

// addIfOurs adds a value that has one of our words in it.
func (m *marks) addIfOurs(where string, value any) {
	if text := fmt.Sprint(value); ourWord.MatchString(text) {
		m.add("%s: %s", where, strings.ReplaceAll(strings.TrimSpace(text), "\n", `\n`))
	}
}

// These match a file's marker and the mark of a run, up to their random parts.
var (
	holderInMarker = regexp.MustCompile(`(virt-pending-[0-9a-f]{16}-[0-9a-f]{8}-|virt-shared-[0-9a-f]{16}-)[0-9a-f]{6}`)
	runInMark      = regexp.MustCompile(`(pulumi-virt: create run )[0-9a-f]{8}`)
	idOfContainer  = regexp.MustCompile(`(container id )[0-9a-f]{16}`)
)

// lines lists the marks. Each pair of random holds a value that differs from run to run, and its name.
func (m *marks) lines(random ...string) (lines []string) {
	replacer := strings.NewReplacer(random...)
	for line := range m.seen {
		line = holderInMarker.ReplaceAllString(replacer.Replace(line), "${1}HOLDER")
		line = idOfContainer.ReplaceAllString(line, "${1}ID")
		lines = append(lines, runInMark.ReplaceAllString(line, "${1}RUN"))
	}
	return lines
}

// applyEdits runs an up after each edit, and checks the record of every resource.
// Resources that an edit does not name stay as they are.
func applyEdits(t *testing.T, stack *pt.Stack, edits []program) {
	whole := program{}
	for i, edit := range edits {
		maps.Copy(whole, edit)
		require.NoError(t, stack.Up(whole).Err(), "edit %d", i)
		time.Sleep(calm)
	}
	for name, resource := range whole {
		requireListedRecord(t, resource.Type, stack.Output(name, "__virt"))
	}
}
