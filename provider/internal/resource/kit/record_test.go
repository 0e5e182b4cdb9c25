package kit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type sampleRecord struct {
	Node string `json:"node"`
	Age  int    `json:"age,omitempty"`
}

func TestTheRecordKeepsItsStoredForm(t *testing.T) {
	private := Remember(sampleRecord{Node: "pve1", Age: 2})
	assert.Equal(t, `{"version":1,"record":{"node":"pve1","age":2}}`, private.Record)
}

func TestRecallReadsWhatItCanAndExplainsTheRest(t *testing.T) {
	for name, c := range map[string]struct {
		stored  string
		want    sampleRecord
		failure string
	}{
		"none, as in an import":   {stored: ""},
		"a field that is unknown": {stored: `{"version":1,"record":{"node":"pve1","later":true}}`, want: sampleRecord{Node: "pve1"}},
		"a newer format":          {stored: `{"version":2,"record":{}}`, failure: "Upgrade the provider"},
		"cut short":               {stored: `{"version":1,`, failure: "is damaged"},
		"of another shape":        {stored: `{"version":1,"record":{"node":1}}`, failure: "is damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			record, err := Recall[sampleRecord](Private{Record: c.stored})
			if c.failure != "" {
				require.ErrorContains(t, err, c.failure)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.want, record)
		})
	}
}
