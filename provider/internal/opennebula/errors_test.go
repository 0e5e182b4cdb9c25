package opennebula

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheServersMessagesLoseTheirSecrets(t *testing.T) {
	template := document(newElement("GRAPHICS", "PASSWD", "sesame"), newElement(Context, "TOKEN", "hunter2", "NETWORK", "YES"))
	for text, want := range map[string]string{
		"bad value sesame, or hunter2":                       "bad value [secret], or [secret]",
		"NETWORK is YES":                                     "NETWORK is YES",
		"cannot parse: unsent" + contextSeparator + "others": "cannot parse: [the VM's context]",
	} {
		assert.Equal(t, want, withoutSecrets(text, secretsIn(template)))
	}
}
