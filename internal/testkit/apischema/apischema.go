// Package apischema checks requests against the schema that Proxmox VE publishes for its API.
// The simulator has its own validation; this is the second opinion that neither it nor the driver wrote.
package apischema

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/pulumivirt/pulumi-virt/provider/sim/proxmoxsim"
)

type endpoint struct {
	Parameters struct{ Properties properties }
}

type properties map[string]*property

type property struct {
	Type, Pattern, Requires, Alias, KeyAlias string
	// The schema spells numbers now as numbers, now as strings.
	Optional, Minimum, Maximum, MinLength, MaxLength json.Number
	DefaultKey                                       json.Number `json:"default_key"`
	Enum                                             []any
	Items                                            *property
	Format                                           format
}

// format is a name, which the schema does not define, or the keys of a property string.
type format struct{ keys properties }

func (f *format) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return nil
	}
	return json.Unmarshal(data, &f.keys)
}

var oldest, middle, newest = loader("api-schema-8.2.json"), loader("api-schema-8.4.json"), loader("api-schema.json")

// load returns the schema of a release or, where that has none here, of the next one that has.
var load = func(version string) (map[string]endpoint, error) {
	switch version {
	case "8.2":
		return oldest()
	case "8.3", "8.4":
		return middle()
	}
	return newest()
}

func loader(name string) func() (map[string]endpoint, error) {
	return sync.OnceValues(func() (endpoints map[string]endpoint, err error) {
		_, source, _, _ := runtime.Caller(0)
		data, err := os.ReadFile(filepath.Join(filepath.Dir(source), "../../../../shared/proxmox", name))
		if err != nil {
			return nil, err
		}
		err = json.Unmarshal(data, &endpoints)
		return endpoints, err
	})
}

// Subtest holds the requests to the schema in a subtest of its own, which is skipped where the schema is absent.
// Like every subtest, it must be started outside a synctest bubble.
func Subtest(t *testing.T, requests []proxmoxsim.Request) {
	t.Helper()
	t.Run("API schema", func(t *testing.T) { Check(t, requests) })
}

// Check takes the requests to one cluster, and fails the test for each that the schema of its release does
// not allow. Where the schema is absent, the test runs on, and is reported as skipped unless it fails.
// A synctest bubble hides that: use [Subtest] after it.
func Check(t testing.TB, requests []proxmoxsim.Request) {
	t.Helper()
	version := ""
	if len(requests) > 0 {
		version = requests[0].Version
	}
	endpoints, err := load(version)
	if errors.Is(err, fs.ErrNotExist) {
		t.Cleanup(func() {
			t.Skip("requests were not checked against Proxmox's API schema: ../shared/proxmox/api-schema*.json is absent")
		})
		return
	}
	if err != nil {
		t.Fatalf("reading Proxmox's API schema: %v", err)
	}
	seen := map[string]bool{}
	for _, request := range requests {
		line := request.Method + " " + request.Path + "?" + request.Params.Encode()
		if seen[line] {
			continue
		}
		seen[line] = true
		if err := validate(endpoints, request); err != nil {
			t.Errorf("%s %s breaks the API schema of Proxmox VE %s: %v", request.Method, request.Path, version, err)
		}
	}
}

func validate(endpoints map[string]endpoint, request proxmoxsim.Request) error {
	var found *endpoint
	var values url.Values
	for key, candidate := range endpoints {
		template, sameMethod := strings.CutPrefix(key, request.Method+" ")
		if !sameMethod {
			continue
		}
		// A literal segment wins over a variable one.
		if variables := match(template, request.Path); variables != nil && (found == nil || len(variables) < len(values)) {
			found, values = &candidate, variables
		}
	}
	if found == nil {
		return errors.New("no such endpoint")
	}
	maps.Copy(values, request.Params)
	return found.Parameters.Properties.check(values)
}

// match returns the variables of a path, or nil if it does not fit the template.
func match(template, path string) url.Values {
	names, limit := strings.Split(template, "/"), -1
	if strings.HasSuffix(template, "{volume}") || strings.HasSuffix(template, "{cidr}") {
		limit = len(names)
	}
	segments := strings.SplitN(strings.TrimSuffix(path, "/"), "/", limit)
	if len(segments) != len(names) {
		return nil
	}
	variables := url.Values{}
	for i, name := range names {
		if strings.HasPrefix(name, "{") {
			variables.Set(strings.Trim(name, "{}"), segments[i])
		} else if name != segments[i] {
			return nil
		}
	}
	return variables
}

func (ps properties) find(name string) *property {
	if stem := strings.TrimRight(name, "0123456789"); ps[name] == nil && stem != name {
		return ps[stem+"[n]"]
	}
	return ps[name]
}

func (ps properties) check(values url.Values) error {
	var problems []error
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch p := ps.find(name); {
		case p == nil:
			problems = append(problems, fmt.Errorf("%s is not defined", name))
		case p.Requires != "" && !values.Has(p.Requires):
			problems = append(problems, fmt.Errorf("%s requires %s", name, p.Requires))
		case p.Type != "array" && len(values[name]) > 1:
			problems = append(problems, fmt.Errorf("%s is given more than once", name))
		default:
			for _, value := range values[name] {
				if err := p.check(value); err != nil {
					problems = append(problems, fmt.Errorf("%s: %w", name, err))
				}
			}
		}
	}
	for name, p := range ps {
		if p.Optional != "1" && p.Alias == "" && p.Type != "" && !values.Has(name) {
			problems = append(problems, fmt.Errorf("%s is missing", name))
		}
	}
	return errors.Join(problems...)
}

func within(value float64, low, high json.Number) bool {
	least, noLeast := low.Float64()
	most, noMost := high.Float64()
	return (noLeast != nil || value >= least) && (noMost != nil || value <= most)
}

func (p *property) check(value string) error {
	number, notNumber := strconv.ParseFloat(value, 64)
	_, notInteger := strconv.ParseInt(value, 10, 64)
	switch {
	case p.Items != nil:
		return p.Items.check(value)
	case p.Type == "boolean" && value != "0" && value != "1", p.Type == "integer" && notInteger != nil, p.Type == "number" && notNumber != nil:
		return fmt.Errorf("%q is no %s", value, p.Type)
	case notNumber == nil && !within(number, p.Minimum, p.Maximum):
		return fmt.Errorf("%s is outside %s..%s", value, p.Minimum, p.Maximum)
	case !within(float64(utf8.RuneCountInString(value)), p.MinLength, p.MaxLength):
		return fmt.Errorf("its length is outside %s..%s", p.MinLength, p.MaxLength)
	case p.Enum != nil && !slices.ContainsFunc(p.Enum, func(choice any) bool { return fmt.Sprint(choice) == value }):
		return fmt.Errorf("%q is not one of %v", value, p.Enum)
	case p.Format.keys != nil:
		return p.Format.keys.checkString(value)
	case p.Pattern != "":
		return checkPattern(p.Pattern, value)
	}
	return nil
}

var fromPerl = strings.NewReplacer("(?^:", "(?:", "(?^i:", "(?i:", "(?^u:", "(?:", "{,", "{0,")

func checkPattern(pattern, value string) error {
	matches, err := regexp.MatchString("^(?:"+fromPerl.Replace(pattern)+")$", value)
	if err == nil && !matches {
		return fmt.Errorf("%q does not match %s", value, pattern)
	}
	return err
}

var booleans = map[string]string{"on": "1", "yes": "1", "true": "1", "off": "0", "no": "0", "false": "0"}

func (ps properties) checkString(text string) error {
	values := url.Values{}
	for part := range strings.SplitSeq(text, ",") {
		key, value, named := strings.Cut(part, "=")
		if !named {
			key, value = ps.defaultKey(), part
		}
		if key == "" || value == "" {
			return fmt.Errorf("%q is no key=value pair", part)
		}
		if p := ps[key]; p != nil && p.Alias != "" {
			if p.KeyAlias != "" {
				values.Add(p.KeyAlias, key)
			}
			key = p.Alias
		}
		if digit := booleans[strings.ToLower(value)]; digit != "" && ps[key] != nil && ps[key].Type == "boolean" {
			value = digit
		}
		values.Add(key, value)
	}
	return ps.check(values)
}

func (ps properties) defaultKey() string {
	for name, p := range ps {
		if p.DefaultKey == "1" {
			return name
		}
	}
	return ""
}
