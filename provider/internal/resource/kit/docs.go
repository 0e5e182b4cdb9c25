package kit

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/pulumi/pulumi/pkg/v3/codegen/schema"
	"github.com/pulumi/pulumi/sdk/v3/go/common/tokens"

	"github.com/pulumivirt/pulumi-virt/provider/internal/collections"
)

// Describe documents the fields of the struct that v points to from their doc tags.
func Describe(a infer.Annotator, v any) {
	DescribeWith(a, v, func(_, doc string) string { return doc })
}

// DescribeWith is [Describe] for a struct that has fields which were documented for another.
func DescribeWith(a infer.Annotator, v any, reword func(key, doc string) string) {
	// a.Describe would walk the whole struct for each field, and infer annotates anew in every Check.
	// So this writes to a field of infer's internal annotator. infer_contract_test.go fails if that changes.
	descriptions := reflect.ValueOf(a).Elem().FieldByName("Descriptions").Interface().(map[string]string)
	for _, f := range Fields(reflect.TypeOf(v).Elem()) {
		if doc := f.Tag.Get("doc"); doc != "" {
			descriptions[f.Key] = reword(f.Key, doc)
		}
	}
}

// Name gives the resource, function, nested type or enum that v points to
// its token (virt:module:name) and its description, and documents its fields.
func Name(a infer.Annotator, v any, module, name, doc string) {
	a.SetToken(tokens.ModuleName(module), tokens.TypeName(name))
	a.Describe(v, doc)
	if reflect.TypeOf(v).Elem().Kind() == reflect.Struct {
		Describe(a, v)
	} else {
		enumDocs.Set(module+":"+name, doc)
	}
}

// enumDocs holds the descriptions of enum types by module:name, which infer leaves out of the schema.
var enumDocs collections.Table[string, string]

// Enum lists the values of an enum, each written "[Name=]value[: description]".
func Enum[T ~string](values ...string) []infer.EnumValue[T] {
	enum := make([]infer.EnumValue[T], len(values))
	for i, text := range values {
		text, enum[i].Description, _ = strings.Cut(text, ": ")
		if name, value, ok := strings.Cut(text, "="); ok {
			enum[i].Name, text = name, value
		}
		enum[i].Value = T(text)
	}
	return enum
}

// EnumValues returns the values of an enum type, or nil for any other type.
func EnumValues(t reflect.Type) (values []string) {
	method := reflect.New(t).MethodByName("Values")
	if !method.IsValid() {
		return nil
	}
	list := method.Call(nil)[0]
	for i := range list.Len() {
		values = append(values, list.Index(i).FieldByName("Value").String())
	}
	return values
}

type getSchema = func(context.Context, p.GetSchemaRequest) (p.GetSchemaResponse, error)

// finishSchema describes the enums, and keeps [Private] out of the schema and so out of the SDKs.
func finishSchema(inner getSchema) getSchema {
	return func(ctx context.Context, req p.GetSchemaRequest) (p.GetSchemaResponse, error) {
		resp, err := inner(ctx, req)
		if err != nil {
			return resp, err
		}
		var spec schema.PackageSpec
		if err := json.Unmarshal([]byte(resp.Schema), &spec); err != nil {
			return resp, fmt.Errorf("reading the inferred schema: %w", err)
		}
		for token, r := range spec.Resources {
			maps.DeleteFunc(r.Properties, func(key string, _ schema.PropertySpec) bool { return isPrivate(key) })
			r.Required = slices.DeleteFunc(r.Required, isPrivate)
			spec.Resources[token] = r
		}
		for token, t := range spec.Types {
			if doc, ok := enumDocs.Lookup(strings.TrimPrefix(token, spec.Name+":")); ok {
				t.Description = doc
				spec.Types[token] = t
			}
		}
		text, err := json.Marshal(spec)
		return p.GetSchemaResponse{Schema: string(text)}, err
	}
}
