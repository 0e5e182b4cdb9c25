package cloudinit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func usersWith(anchors, groups string) string {
	return "#cloud-config\n" + anchors + "\nusers:\n- name: u\n  groups: " + groups + "\n"
}

func TestAUserEntryThatExpandsPastTheLimitIsRefused(t *testing.T) {
	doubling := "a0: &a0 [x, x]"
	for i := 1; i <= 80; i++ {
		doubling += fmt.Sprintf("\na%d: &a%[1]d [*a%d, *a%[2]d]", i, i-1)
	}
	longString := usersWith("a: &a "+strings.Repeat("x", 100_000), "["+strings.Repeat("*a,", 200)+"]")
	for name, text := range map[string]string{
		"a long string, many times": longString,
		"in a MIME part":            multipartOf(longString),
		"in a Jinja template":       headerJinja + "\n" + longString,
		"aliases of aliases":        usersWith(doubling, "*a80"),
		"a loop":                    usersWith("a: &a [*a]", "*a"),
		"deep indentation":          usersWith("", strings.Repeat("{a: ", 3000)+"x"+strings.Repeat("}", 3000)),
	} {
		err := CheckUserData(text)
		assert.ErrorContains(t, err, "more than 4 MiB", name)
		assert.ErrorContains(t, err, "Use fewer aliases", name)

		_, err = Seed{User: "u", UserData: text}.documents()
		assert.ErrorContains(t, err, "more than 4 MiB", name)
	}
}

func TestAliasesWithinTheLimitAreExpandedIntoTheAccount(t *testing.T) {
	text := "#cloud-config\nkeys: &keys [" + strings.Repeat(strings.Repeat("k", 700)+",", 20) + "]\nusers:\n"
	for i := range 500 {
		text += fmt.Sprintf("- {name: u%d, ssh_authorized_keys: *keys}\n", i)
	}
	require.NoError(t, CheckUserData(text))
	files, err := Seed{User: "u7", UserData: text}.documents()
	require.NoError(t, err)
	assert.Equal(t, 20, strings.Count(files["vendor-data"], strings.Repeat("k", 700)))
}
