package kit

import (
	"encoding/json"
	"fmt"
	"reflect"
)

// Private is embedded in a resource's state. It holds what the provider remembers
// for itself, as versioned JSON, and is always secret, and is hidden from the schema and from diffs.
type Private struct {
	Record string `pulumi:"__virt,optional"`
}

// HasPrivate is a state that embeds [Private].
type HasPrivate interface{ private() Private }

func (p Private) private() Private { return p }

// recordVersion is the format of [Private.Record]. Adding a field needs no new version.
const recordVersion = 1

type envelope struct {
	Version int             `json:"version"`
	Record  json.RawMessage `json:"record"`
}

// Remember stores record, which must be a struct that encoding/json can write.
func Remember(record any) Private {
	raw, err := json.Marshal(record)
	if err == nil {
		raw, err = json.Marshal(envelope{recordVersion, raw})
	}
	if err != nil {
		panic(fmt.Sprintf("a %T cannot be stored: %v", record, err))
	}
	return Private{string(raw)}
}

// WithRecord returns a state of any type with the record in it.
func WithRecord[State HasPrivate](state State, record any) State {
	SetLeaf(&state, "__virt", reflect.ValueOf(Remember(record).Record))
	return state
}

// Recall reads what Remember stored. State without a record, as in an import, gives the zero value.
func Recall[T any](private Private) (record T, err error) {
	if private.Record == "" {
		return record, nil
	}
	var e envelope
	err = json.Unmarshal([]byte(private.Record), &e)
	if err == nil && e.Version > recordVersion {
		return record, fmt.Errorf("this resource's state has format %d, from a newer pulumi-virt. Upgrade the provider", e.Version)
	}
	if err == nil {
		err = json.Unmarshal(e.Record, &record)
	}
	if err != nil {
		return record, fmt.Errorf("the __virt output of this resource is damaged (%w). "+
			"Restore the stack's state, or `pulumi state delete` the resource and import it", err)
	}
	return record, nil
}
