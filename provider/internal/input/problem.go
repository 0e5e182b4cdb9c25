package input

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
)

// A Problem is a mistake in one input. Its reason includes the remedy.
type Problem struct {
	Path   string
	Reason string
}

// Problems gathers mistakes, so that the user sees them all at once.
type Problems []Problem

// Addf records a mistake at path, once.
func (p *Problems) Addf(path, format string, args ...any) {
	if problem := (Problem{path, fmt.Sprintf(format, args...)}); !slices.Contains(*p, problem) {
		*p = append(*p, problem)
	}
}

// Check records err at path, unless it is nil.
func (p *Problems) Check(path string, err error) {
	if err != nil {
		p.Addf(path, "%v", err)
	}
}

// Err returns the problems as an error, or nil if there are none.
func (p Problems) Err() error {
	if len(p) == 0 {
		return nil
	}
	return p
}

func (p Problems) Error() string {
	lines := make([]string, len(p))
	for i, problem := range p {
		lines[i] = strings.TrimPrefix(problem.Path+": "+problem.Reason, ": ")
	}
	return strings.Join(lines, "\n")
}

const maxChoices = 40

// Choices is the remedy for a name that is not among the valid ones: the nearest
// of them, if one is near, and the list.
func Choices(given string, valid []string) string {
	if len(valid) == 0 {
		return "There is none to choose from"
	}
	valid = SortSlots(slices.Clone(valid))
	hint, best := "", min(3, len(given)/2+1)
	for _, name := range valid {
		if d := levenshtein.Distance(strings.ToLower(Trim(given)), strings.ToLower(name), nil); d < best {
			hint, best = fmt.Sprintf("Did you mean %q? ", name), d
		}
	}
	if len(valid) > maxChoices {
		valid = append(valid[:maxChoices], fmt.Sprintf("and %d more", len(valid)-maxChoices))
	}
	return hint + "Valid choices: " + strings.Join(valid, ", ")
}
