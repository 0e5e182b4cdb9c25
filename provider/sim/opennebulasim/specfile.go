package opennebulasim

import (
	"fmt"

	"github.com/pulumivirt/pulumi-virt/provider/sim/internal/specfile"
)

// ParseSpec reads a [Spec] from YAML. It refuses unknown keys, and its errors name the line.
func ParseSpec(data []byte) (*Spec, error) {
	spec := &Spec{}
	file, err := specfile.Decode(data, spec)
	if err != nil {
		return nil, err
	}
	if mistake := spec.withDefaults().validate(); mistake != nil {
		return nil, fmt.Errorf("line %d: %w", file.Line(mistake.section, mistake.entry), mistake)
	}
	return spec, nil
}

// UnmarshalText reads a size such as 40G, 1.5T or "512 MiB". Every unit is binary.
func (s *Size) UnmarshalText(text []byte) error {
	size, err := specfile.ParseSize(string(text))
	*s = Size(size)
	return err
}
