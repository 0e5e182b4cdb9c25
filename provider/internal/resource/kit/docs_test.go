package kit

import (
	"testing"

	"github.com/pulumi/pulumi-go-provider/infer"
	"github.com/stretchr/testify/assert"
)

func TestTheFinishedSchemaDescribesEnumsAndHidesTheRecord(t *testing.T) {
	spec := schemaOf(t, Wrap(new(plainProbe).provider(), nil))
	assert.Equal(t, "A colour.", spec.Types["virt:test:Colour"].Description)
	assert.NotContains(t, spec.Resources["virt:test:Probe"].Properties, "__virt")
}

func TestAnEnumValueMayHaveANameAndADescription(t *testing.T) {
	assert.Equal(t, []infer.EnumValue[probeColour]{{Value: "red"}, {Name: "Nothing", Value: "none", Description: "No colour: a=b."}},
		Enum[probeColour]("red", "Nothing=none: No colour: a=b."))
}
