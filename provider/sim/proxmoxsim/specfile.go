package proxmoxsim

import (
	"errors"
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/sim/internal/specfile"
)

// UnmarshalText reads a size with a binary unit, such as 40G.
func (s *Size) UnmarshalText(text []byte) error {
	size, err := specfile.ParseSize(string(text))
	*s = Size(size)
	return err
}

// ParseSpec reads and checks a cluster file, which is a [Spec] in YAML. Errors name their line.
func ParseSpec(data []byte) (*Spec, error) {
	spec := &Spec{}
	file, err := specfile.Decode(data, spec)
	if err != nil {
		return nil, err
	}
	trial, err := New(Options{Spec: spec})
	if mistake, ok := errors.AsType[*specError](err); ok {
		return nil, fmt.Errorf("line %d: %s: %w", file.Line(mistake.path...), mistake.path[0], mistake.err)
	} else if err != nil {
		return nil, err
	}
	trial.Close()
	return spec, nil
}
