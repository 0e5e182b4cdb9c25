package kit

import (
	"crypto/rand"
	"reflect"
	"slices"
	"strings"

	"github.com/pulumi/pulumi/sdk/v3/go/property"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/redact"
)

// Mirrorer is a resource with an input that other outputs show, in a way that a from tag cannot say.
type Mirrorer interface {
	// Mirrors lists the outputs that are secret if the input at path is.
	Mirrors(path string) input.Paths
}

// protect returns values of type t, which are outputs or refreshed inputs, with every secret marked: the given
// paths, the fields that are tagged so, the private record, and whatever holds or derives from a secret.
func (x *exchange) protect(values property.Map, t reflect.Type, secret input.Paths) property.Map {
	values, tagged := unmark(values, t)
	secret = slices.Concat(secret, x.mirrored(values), x.quoting(values))
	for _, f := range Fields(t) {
		sources := input.Paths(strings.Fields(f.Tag.Get("from")))
		// The record has volume names, addresses and the whole config of a clone's source.
		if isPrivate(f.Key) || slices.ContainsFunc(secret, sources.Touches) {
			tagged.secret = append(tagged.secret, f.Key)
		}
	}
	for _, path := range slices.Concat(tagged.secret, secret) {
		values = edit(values, input.SplitPath(path), func(v property.Value) property.Value { return v.WithSecret(true) })
	}
	return values
}

// mirrored lists the values that show a secret of another input, or of the resource that this one is a copy of.
func (x *exchange) mirrored(values property.Map) input.Paths {
	var paths input.Paths
	for _, origin := range x.origins() {
		paths = append(paths, origin.paths...)
	}
	paths = slices.DeleteFunc(paths, func(path string) bool {
		declared, _ := at(x.given, path)
		return !declared.IsNull()
	})
	if x.mirrors != nil {
		for _, path := range union(x.Secret, leafPaths(x.givenSecrets)) {
			paths = append(paths, x.mirrors.Mirrors(path)...)
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool {
		v, _ := at(values, path)
		return v.IsNull()
	})
}

// quoting lists the values that hold the text of a secret: one of this resource, or of one that it refers to.
// A value that the program itself gives in the clear is left so.
func (x *exchange) quoting(values property.Map) (paths input.Paths) {
	texts := readableTexts(x.givenSecrets)
	for _, origin := range x.origins() {
		texts = append(texts, origin.texts...)
	}
	eachLeaf("", property.New(x.given), func(_ string, v property.Value) {
		if v.IsString() {
			texts = append(texts, x.run.of(resourceName{value: v.AsString()}).texts...)
		}
	})
	var sought []string
	for _, text := range texts {
		// A number such as 1000 is part of too many volume names and addresses.
		text = redact.LowerASCII(strings.TrimSpace(text))
		if len(text) >= redact.Shortest && strings.Trim(text, "0123456789") != "" {
			sought = append(sought, text)
		}
	}
	eachLeaf("", property.New(values), func(path string, v property.Value) {
		if declared, _ := at(x.given, path); declared.Equals(v) {
			return
		}
		for _, leaf := range secretsIn(v, true) {
			shown := redact.LowerASCII(leaf.text)
			if slices.ContainsFunc(sought, func(text string) bool { return strings.Contains(shown, text) }) {
				paths = append(paths, path)
			}
		}
	})
	return paths
}

// eachLeaf visits the scalars and lists below v.
func eachLeaf(path string, v property.Value, visit func(string, property.Value)) {
	if !v.IsMap() {
		visit(path, v)
		return
	}
	for key, element := range v.AsMap().All {
		eachLeaf(input.JoinPath(path, key), element, visit)
	}
}

func leafPaths(leaves []secretLeaf) (paths []string) {
	for _, leaf := range leaves {
		if !leaf.writeOnly {
			paths = append(paths, leaf.path)
		}
	}
	return paths
}

// copiesTags maps the paths of the inputs that have a copies tag to its value.
func copiesTags(path string, t reflect.Type) map[string]string {
	tags := map[string]string{}
	for _, f := range Fields(t) {
		below := input.JoinPath(path, f.Key)
		if output := f.Tag.Get("copies"); output != "" {
			tags[below] = output
		} else if inner := Indirect(f.Type); isObject(inner) {
			for path, output := range copiesTags(below, inner) {
				tags[path] = output
			}
		}
	}
	return tags
}

// origins returns the secrets of the resources that this one's inputs name as its source.
func (x *exchange) origins() (origins []resourceSecrets) {
	for path, output := range x.copies {
		v, _ := at(x.given, path)
		if value, given := spelling(v); given {
			origins = append(origins, x.run.of(resourceName{output, value}))
		}
	}
	return origins
}

// publish makes the resource's secrets known to those that refer to it later in the run.
func (x *exchange) publish(id string, outputs property.Map) {
	_, found := unmark(outputs, x.inputs)
	secrets := resourceSecrets{texts: readableTexts(x.givenSecrets), paths: union(leafPaths(found.leaves), leafPaths(x.givenSecrets))}
	if len(secrets.paths) == 0 {
		return
	}
	if id != "" {
		x.run.add(resourceName{value: id}, secrets)
	}
	for _, output := range x.copies {
		// A copy has a name and an id of its own.
		secrets.paths = slices.DeleteFunc(slices.Clone(secrets.paths), func(path string) bool { return path == output })
	}
	for _, output := range x.copies {
		if value, known := spelling(outputs.Get(output)); known {
			x.run.add(resourceName{output, value}, secrets)
		}
	}
}

// hiddenIDPrefix starts an id that stands in for one made of a secret. Pulumi stores every id in the clear.
const hiddenIDPrefix = "secret-"

// publicID returns the id to store for a new resource.
func (x *exchange) publicID(id string) string {
	for _, f := range Fields(x.inputs) {
		if id != "" && f.Tag.Get("inId") != "" && x.Secret.Touches(f.Key) {
			return hiddenIDPrefix + rand.Text()
		}
	}
	return id
}
