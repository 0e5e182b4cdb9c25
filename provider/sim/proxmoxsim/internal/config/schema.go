package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Field is a parameter of an endpoint, or a key of a property string.
type Field struct {
	Kind              string
	required, primary bool
	since             Release
	// verify checks a value; it is nil for a named format, which is looked up when needed.
	verify func(string) error
}

// Schema holds fields by name.
type Schema map[string]Field

// ParseSchema reads fields written as name:kind. A name may start with ! (required) and * (the
// key that a bare value stands for), and end in @release (unknown before it). A kind is bool,
// int or num with an optional [min..max], str with an optional <maxLength, list, (an|enum),
// =otherField for an alias, or a name in formats.
func ParseSchema(text string) Schema {
	s := Schema{}
	for token := range strings.FieldsSeq(text) {
		head, kind, _ := strings.Cut(token, ":")
		name, since, _ := strings.Cut(strings.TrimLeft(head, "!*"), "@")
		s[name] = Field{
			Kind: kind, required: strings.Contains(head, "!"), primary: strings.Contains(head, "*"),
			since: Releases[since], verify: builtinKind(kind),
		}
	}
	return s
}

var (
	IntegerPattern = regexp.MustCompile(`^[+-]?\d+$`)
	numberPattern  = regexp.MustCompile(`^[+-]?(\d+\.\d+|\d+\.|\.\d+|\d+)([eE][+-]?\d+)?$`)
)

func builtinKind(kind string) func(string) error {
	name, bounds, _ := strings.Cut(strings.TrimSuffix(kind, "]"), "[")
	switch {
	case kind == "bool":
		return func(value string) error {
			return failIf(value != "0" && value != "1", "type check ('boolean') failed - got '%s'", value)
		}
	case name == "int":
		return numeric("integer", IntegerPattern, bounds)
	case name == "num":
		return numeric("number", numberPattern, bounds)
	case kind == "str", kind == "list":
		return func(string) error { return nil }
	case strings.HasPrefix(kind, "str<"):
		limit, _ := strconv.Atoi(kind[4:])
		return func(value string) error {
			return failIf(utf8.RuneCountInString(value) > limit, "value may only be %d characters long", limit)
		}
	case kind == "user-password":
		return func(value string) error { return failIf(len(value) < 8, "value must be at least 8 characters long") }
	case kind == "sdn-id":
		return func(value string) error { return cmp.Or(builtinKind("str<8")(value), Formats["sdn-name"](value)) }
	case kind[0] == '(':
		values := strings.Split(strings.Trim(kind, "()"), "|")
		listed := strings.Join(values, ", ")
		return func(value string) error {
			return failIf(!slices.Contains(values, value), "value '%s' does not have a value in the enumeration '%s'", value, listed)
		}
	}
	return nil
}

func numeric(name string, pattern *regexp.Regexp, bounds string) func(string) error {
	low, high, _ := strings.Cut(bounds, "..")
	return func(value string) error {
		return cmp.Or(
			failIf(!pattern.MatchString(value), "type check ('%s') failed - got '%s'", name, value),
			failIf(low != "" && ToFloat(value) < ToFloat(low), "value must have a minimum value of %s", low),
			failIf(high != "" && ToFloat(value) > ToFloat(high), "value must have a maximum value of %s", high))
	}
}

// ToFloat returns zero for what is no number.
func ToFloat(text string) float64 {
	value, _ := strconv.ParseFloat(text, 64)
	return value
}

func failIf(failed bool, format string, args ...any) error {
	if failed {
		return fmt.Errorf(format, args...)
	}
	return nil
}

func (f Field) complaint(name, value string) string {
	verify := f.verify
	if verify == nil {
		verify = Formats[f.Kind]
	}
	err := verify(value)
	if keys, ok := errors.AsType[keyErrors](err); ok {
		return "invalid format - " + keys.under(name+".") + "\n"
	} else if err == nil {
		return ""
	} else if f.verify != nil || errors.Is(err, errPattern) || f.Kind == "password" {
		return err.Error()
	}
	return "invalid format - " + err.Error() + "\n"
}

// Check returns the server's complaint about each parameter.
func (s Schema) Check(values url.Values, version Release) map[string]string {
	complaints := map[string]string{}
	for name, list := range values {
		f, known := s[name]
		if !known || version < f.since {
			complaints[name] = "property is not defined in schema and the schema does not allow additional properties"
		} else if len(list) > 1 && f.Kind != "list" {
			complaints[name] = "type check ('string') failed - got ARRAY"
		} else if complaint := f.complaint(name, list[0]); complaint != "" {
			complaints[name] = complaint
		}
	}
	for name, f := range s {
		if f.required && !values.Has(name) {
			complaints[name] = "property is missing and it is not optional"
		}
	}
	return complaints
}

var booleanWords = Settings{"on": "1", "yes": "1", "true": "1", "off": "0", "no": "0", "false": "0"}

// split takes a property string apart, without checking its values.
func (s Schema) split(text string) (Settings, error) {
	parts := Settings{}
	for part := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		key, value, named := strings.Cut(part, "=")
		if !named {
			key, value = s.primary(), part
			if key == "" {
				return parts, errors.New("value without key, but schema does not define a default key")
			}
		} else if key == "" || value == "" {
			return parts, errors.New("missing key in comma-separated list property")
		}
		if alias, isAlias := strings.CutPrefix(s[key].Kind, "="); isAlias {
			if alias == "macaddr" {
				parts["model"] = key
			}
			key = alias
		}
		if parts.Has(key) {
			return parts, fmt.Errorf("duplicate key in comma-separated list property: %s", key)
		}
		if s[key].Kind == "bool" {
			value = cmp.Or(booleanWords[strings.ToLower(value)], value)
		}
		parts[key] = value
	}
	return parts, nil
}

// ParseAs reads a property string that has been verified before.
func ParseAs(format, text string) Settings {
	parts, _ := properties[format].split(text)
	return parts
}

// keyErrors are complaints about the keys of a property string.
type keyErrors map[string]string

func (e keyErrors) Error() string { return e.under("") }

func (e keyErrors) under(prefix string) string {
	text := "format error"
	for _, key := range slices.Sorted(maps.Keys(e)) {
		text += "\n" + prefix + key + ": " + e[key]
	}
	return text
}

func (s Schema) verify(text string) error {
	parts, err := s.split(text)
	if err != nil {
		return err
	}
	values := url.Values{}
	for key, value := range parts {
		values.Set(key, value)
	}
	if complaints := s.Check(values, 0); len(complaints) > 0 {
		return keyErrors(complaints)
	}
	return nil
}

func (s Schema) primary() string {
	if s["file"].primary {
		return "file"
	}
	for name, f := range s {
		if f.primary {
			return name
		}
	}
	return ""
}

// PrintProperties writes head, then the other keys in alphabetical order.
func PrintProperties(head string, parts Settings, inHead ...string) string {
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		if !slices.Contains(inHead, key) {
			head += "," + key + "=" + parts[key]
		}
	}
	return strings.TrimPrefix(head, ",")
}
