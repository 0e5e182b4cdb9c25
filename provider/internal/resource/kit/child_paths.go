package kit

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"
	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// Child is a resource that a component can make. Its user then writes the component's inputs, and every message names those.
type Child interface {
	// PathInParent returns the component's input that an input comes from, or the path itself.
	PathInParent(parent string, inputs property.Map, path string) string
}

// ParentOf returns the name of the type of ours, such as VmGroup, that a resource is a child of. Otherwise it returns "".
func ParentOf(urn resource.URN) string {
	if !urn.IsValid() {
		return ""
	}
	types := strings.Split(string(urn.QualifiedType()), "$")
	if len(types) < 2 {
		return ""
	}
	name, isOurs := strings.CutPrefix(types[len(types)-2], string(urn.Type().Module())+":")
	if !isOurs {
		return ""
	}
	return name
}

// Renamer rewrites the paths of inputs in a message.
type Renamer struct {
	// Inputs is the struct whose paths the message has.
	Inputs reflect.Type
	// Path returns what to write for one of them.
	Path func(string) string
}

// childRenamer returns nil unless the resource is a component's child.
func (x *exchange) childRenamer() *Renamer {
	parent := ParentOf(x.URN)
	if x.child == nil || parent == "" {
		return nil
	}
	return &Renamer{x.inputs, func(path string) string { return x.child.PathInParent(parent, x.given, path) }}
}

// InputPath returns the path of an input as the user's program has it. A message needs it only for
// a bare word such as memory in a list, which [Renamer.Text] cannot tell from prose.
func (c *Call) InputPath(path string) string {
	if c.renamer == nil {
		return path
	}
	return c.renamer.Path(path)
}

// renameFailure moves a failure's path into its reason. Pulumi would look the path up among the top-level inputs
// of the resource, and print "value {<nil>}" for one that is nested, missing or a parent's.
func (c *Call) renameFailure(failure p.CheckFailure) p.CheckFailure {
	problem := input.Problem{Path: failure.Property, Reason: failure.Reason}
	if c.InputPath(problem.Path) != problem.Path {
		problem = c.renamer.Problem(problem)
	}
	return p.CheckFailure{Reason: input.Problems{problem}.Error()}
}

var (
	// wordOrQuote matches quoted text, which is the user's or the server's, and each word with its dots.
	wordOrQuote = regexp.MustCompile(`"[^"\n]*"|'[^'\s]*'|[\w$/@=+-]+(?:[.:]?[\w*$/@=+-]+|\[\d+\])*`)
	// An input whose name is a plain word stands after one of these, and ends its clause.
	beforeInput = regexp.MustCompile(`\b([Dd]rop|[Aa]dd|Set|[Dd]eclare it (in|with)|(list it|listed|declared|also) in|combined with|this, or|raise) $`)
	afterInput  = regexp.MustCompile(`^($|[.,;)\n]| to the | and put | too\b| as well)`)
	// valueAfter matches the value of a hint such as restart: auto.
	valueAfter = regexp.MustCompile(`^: (\[|\{|[\w-]+)`)
)

// Problem returns a problem with its path rewritten, and those in its reason.
func (r *Renamer) Problem(problem input.Problem) input.Problem {
	return input.Problem{Path: r.Path(problem.Path), Reason: r.line(input.SplitPath(problem.Path), problem.Reason)}
}

// Text returns a message with its paths rewritten. A word counts as a path only where it cannot be prose.
func (r *Renamer) Text(text string) string {
	if r == nil {
		return text
	}
	var out strings.Builder
	for line := range strings.Lines(text) {
		path, reason, isProblem := strings.Cut(line, ": ")
		if keys := input.SplitPath(path); isProblem && typeAt(r.Inputs, keys) != nil && !strings.Contains(path, " ") {
			out.WriteString(r.Path(path) + ": " + r.line(keys, reason))
		} else {
			out.WriteString(r.line(nil, line))
		}
	}
	return out.String()
}

// line rewrites what is said about an input. The name of one of its fields, or of a field beside it, means that field.
func (r *Renamer) line(about []string, text string) string {
	isField := func(word string) bool {
		for n := len(about); n > 0 && n >= len(about)-1; n-- {
			if t := typeAt(r.Inputs, about[:n]); t != nil && isObject(t) && typeAt(t, []string{word}) != nil {
				return true
			}
		}
		return false
	}
	var out strings.Builder
	done := 0
	for _, at := range wordOrQuote.FindAllStringIndex(text, -1) {
		if word := text[at[0]:at[1]]; r.isPath(text[:at[0]], word, text[at[1]:]) && !isField(word) {
			out.WriteString(text[done:at[0]] + r.Path(word))
			done = at[1]
		}
	}
	return out.String() + text[done:]
}

func (r *Renamer) isPath(before, word, after string) bool {
	keys := input.SplitPath(word)
	t := typeAt(r.Inputs, keys)
	// A name in brackets is a guest's, as in VM 100 (web).
	isName := strings.HasSuffix(before, "(") && strings.HasPrefix(after, ")")
	switch {
	case t == nil, isName, strings.HasPrefix(after, " output"):
		return false
	case len(keys) > 1, strings.ContainsFunc(word, unicode.IsUpper):
		return true
	case strings.HasSuffix(before, "`") && strings.HasPrefix(after, "`"):
		return true
	}
	if value := valueAfter.FindStringSubmatch(after); value != nil {
		return fits(t, value[1]) || strings.HasSuffix(before, "Set ")
	}
	return beforeInput.MatchString(before) && afterInput.MatchString(after)
}

// fits reports whether a word can only be meant as a value of a type.
func fits(t reflect.Type, word string) bool {
	switch t.Kind() {
	case reflect.Bool:
		return word == "true" || word == "false"
	case reflect.Slice:
		return word == "["
	case reflect.Map, reflect.Struct:
		return word == "{"
	}
	return slices.Contains(EnumValues(t), word)
}

// typeAt returns the type of the input at a path, or nil if there is none.
func typeAt(t reflect.Type, keys []string) reflect.Type {
	t = Indirect(t)
	switch {
	case len(keys) == 0:
		return t
	case t.Kind() == reflect.Map:
		return typeAt(t.Elem(), keys[1:])
	case t.Kind() == reflect.Slice && strings.Trim(keys[0], "0123456789") == "":
		return typeAt(t.Elem(), keys[1:])
	case isObject(t):
		for _, f := range Fields(t) {
			if f.Key == keys[0] {
				return typeAt(f.Type, keys[1:])
			}
		}
	}
	return nil
}
