package kit

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// shape checks raw inputs against a Go type and its tags, which infer does not: it takes
// any string for an enum and 1.5 for an integer. It returns the inputs tidied, with secret
// fields marked, and with every malformed value made unknown so that checking can go on.
func shape(inputs property.Map, t reflect.Type) (property.Map, input.Problems) {
	var s shaper
	return s.object("", inputs, t), s.problems
}

type shaper struct{ problems input.Problems }

var wordSeparators = strings.NewReplacer("_", "", "-", "")

// fold makes apiToken, api_token and APIToken one name.
func fold(key string) string {
	return strings.ToLower(wordSeparators.Replace(input.Trim(key)))
}

func (s *shaper) object(path string, m property.Map, t reflect.Type) property.Map {
	fields := map[string]Field{}
	names := []string{}
	for _, f := range Fields(t) {
		fields[fold(f.Key)] = f
		names = append(names, f.Key)
	}
	out := map[string]property.Value{}
	for key, v := range m.AllStable {
		f, ok := fields[fold(key)]
		_, twice := out[f.Key]
		switch {
		case isPrivate(key) || v.IsNull():
		case !ok:
			s.problems.Addf(input.JoinPath(path, key), "there is no such input. %s", input.Choices(key, names))
		case twice:
			s.problems.Addf(input.JoinPath(path, f.Key), "is given twice, in different spellings. Keep one")
		default:
			v = s.value(input.JoinPath(path, f.Key), v, f.Type, f)
			if !v.IsNull() {
				out[f.Key] = v.WithSecret(v.Secret() || f.Secret)
			}
		}
	}
	for _, f := range Fields(t) {
		if _, ok := out[f.Key]; !ok && !f.Optional {
			s.problems.Addf(input.JoinPath(path, f.Key), "is required. %s", f.Tag.Get("doc"))
			out[f.Key] = property.New(property.Computed)
		}
	}
	return property.NewMap(out)
}

func (s *shaper) value(path string, v property.Value, t reflect.Type, f Field) property.Value {
	t = Indirect(t)
	switch {
	case v.IsComputed():
		return v
	case isObject(t) && (v.IsMap() || v.IsNull()):
		return property.WithGoValue(v, s.object(path, asMap(v), t))
	case t.Kind() == reflect.Map && v.IsMap():
		out := map[string]property.Value{}
		for key, element := range v.AsMap().AllStable {
			if !element.IsNull() {
				out[key] = s.value(input.JoinPath(path, key), element, t.Elem(), f)
			}
		}
		return property.WithGoValue(v, out)
	case t.Kind() == reflect.Slice && v.IsArray():
		out := []property.Value{}
		for i, element := range v.AsArray().All {
			element = s.value(fmt.Sprintf("%s[%d]", path, i), element, t.Elem(), f)
			if !element.IsNull() {
				out = append(out, element)
			}
		}
		return property.WithGoValue(v, out)
	case v.IsNull():
		return v
	}
	tidy, err := scalar(v, t, f)
	if err != nil {
		s.problems.Check(path, err)
		return property.WithGoValue(v, property.Computed)
	}
	return tidy.WithSecret(v.Secret())
}

func asMap(v property.Value) property.Map {
	if v.IsMap() {
		return v.AsMap()
	}
	return property.Map{}
}

// spelling is a scalar as text. YAML and configuration files may give 10 for "10", or "true" for true.
func spelling(v property.Value) (string, bool) {
	switch {
	case v.IsString():
		return v.AsString(), true
	case v.IsNumber():
		return strconv.FormatFloat(v.AsNumber(), 'f', -1, 64), true
	case v.IsBool():
		return strconv.FormatBool(v.AsBool()), true
	}
	return "", false
}

func scalar(v property.Value, t reflect.Type, f Field) (property.Value, error) {
	text, isScalar := spelling(v)
	switch kind := t.Kind(); {
	case kind == reflect.String && isScalar:
		return tidyString(text, t, f)
	case kind == reflect.Bool:
		b, err := input.ParseBool(text)
		return property.New(b), err
	case kind == reflect.Int || kind == reflect.Float64:
		return tidyNumber(text, kind == reflect.Int, f)
	case kind == reflect.String:
		return v, fmt.Errorf("must be a string")
	case kind == reflect.Slice:
		return v, fmt.Errorf("must be a list, even of one element")
	case kind == reflect.Map:
		return v, fmt.Errorf("must be a map of keys to values. %s", f.Tag.Get("doc"))
	case isObject(t):
		return v, fmt.Errorf("must be an object. %s", f.Tag.Get("doc"))
	case kind == reflect.Struct && !v.IsAsset() && !v.IsArchive():
		return v, fmt.Errorf("must be an asset, such as a FileAsset (fn::fileAsset in YAML)")
	}
	return v, nil
}

func tidyNumber(text string, whole bool, f Field) (property.Value, error) {
	n, err := strconv.ParseFloat(input.Trim(text), 64)
	if err != nil || math.IsNaN(n) || math.Abs(n) > 1<<53 {
		return property.Value{}, fmt.Errorf("must be a number, not %q", text)
	}
	if whole && n != math.Trunc(n) {
		return property.Value{}, fmt.Errorf("must be a whole number, not %s", text)
	}
	if least, err := strconv.ParseFloat(f.Tag.Get("min"), 64); err == nil && n < least {
		return property.Value{}, fmt.Errorf("must be at least %s, not %s", f.Tag.Get("min"), text)
	}
	if most, err := strconv.ParseFloat(f.Tag.Get("max"), 64); err == nil && n > most {
		return property.Value{}, fmt.Errorf("must be at most %s, not %s", f.Tag.Get("max"), text)
	}
	return property.New(n), nil
}

func tidyString(text string, t reflect.Type, f Field) (_ property.Value, err error) {
	if f.Tag.Get("verbatim") == "" && !f.Secret {
		text = input.Trim(text)
		if text == "" {
			return property.Value{}, nil
		}
	}
	if most, err := strconv.Atoi(f.Tag.Get("max")); err == nil && len(text) > most {
		return property.Value{}, fmt.Errorf("is %d bytes long, past the limit of %d. Shorten it", len(text), most)
	}
	if values := EnumValues(t); values != nil {
		for _, value := range values {
			if strings.EqualFold(value, text) {
				return property.New(value), nil
			}
		}
		return property.Value{}, fmt.Errorf("%q is not allowed. %s", text, input.Choices(text, values))
	}
	if pattern := f.Tag.Get("match"); pattern != "" && !compiled(pattern).MatchString(text) {
		return property.Value{}, fmt.Errorf("%q is not allowed. %s", text, f.Tag.Get("hint"))
	}
	switch f.Tag.Get("as") {
	case "size":
		_, err = input.ParseSize(text)
	case "duration":
		_, err = input.ParseDuration(text)
	}
	return property.New(text), err
}

var patternCache collections.Table[string, *regexp.Regexp]

// compiled returns the expression of a match tag.
func compiled(pattern string) *regexp.Regexp {
	expression, ok := patternCache.Lookup(pattern)
	if !ok {
		expression = regexp.MustCompile("^(?:" + pattern + ")$")
		patternCache.Set(pattern, expression)
	}
	return expression
}

// Allows reports whether Check would take a leaf's value, as far as its tags go. An import must generate no other.
func Allows(leaf Leaf) bool {
	if leaf.Value.Kind() != reflect.Slice {
		// The fields of an object are leaves of their own.
		return leaf.IsObject() || allowsValue(leaf.Value, leaf.Field)
	}
	for _, element := range leaf.Value.Seq2() {
		if !allowsValue(element, leaf.Field) {
			return false
		}
	}
	return true
}

func allowsValue(v reflect.Value, f Field) bool {
	if !isObject(v.Type()) {
		_, err := scalar(property.New(fmt.Sprint(v.Interface())), v.Type(), f)
		return err == nil
	}
	for _, inner := range Leaves(v.Interface(), nil) {
		if !Allows(inner) {
			return false
		}
	}
	return true
}
