package cloudinit

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeysAreReadAsPeoplePasteThem(t *testing.T) {
	blob := strings.Fields(keyAlice)[1]
	for name, entries := range map[string][]string{
		"one each":       {keyAlice + "\n", "", keyBob},
		"a Windows file": {"\ufeff# team\r\n" + keyAlice + "\r\n\r\n" + keyBob + "\r\n"},
		"joined files":   {"\ufeff" + keyAlice + "\n\ufeff" + keyBob},
		"stray spaces":   {"  " + strings.ReplaceAll(keyAlice, " ", " \t ") + " \r" + strings.ReplaceAll(keyBob, " ", "\u00a0")},
		"repeats":        {keyAlice, keyBob, keyAlice},
		"PuTTY's format": {rfc4716Begin + "\r\nComment: \"alice@\\\r\nlaptop\"\r\n" + blob[:40] + "\r\n" + blob[40:] + "\r\n" + rfc4716End, keyBob},
	} {
		keys, err := ParseSSHKeys(entries)
		require.NoError(t, err, name)
		assert.Equal(t, []string{keyAlice, keyBob}, keys, name)
	}
}

func TestKeyOptionsAreKept(t *testing.T) {
	line := `no-pty,command="echo \"a, b\"" ` + keyAlice
	keys, err := ParseSSHKeys([]string{line})
	require.NoError(t, err)
	assert.Equal(t, []string{line}, keys)
}

func TestBadKeysAreRefusedWithoutBeingQuoted(t *testing.T) {
	for entry, want := range map[string]string{
		"-----BEGIN OPENSSH PRIVATE KEY-----\nAAAAC3\n": "entry 2: this is a private key",
		"PuTTY-User-Key-File-3: ssh-ed25519\nAAAAC3\n":  "private key",
		keyAlice + "\n" + keyBob[:50]:                   "line 2 is not an SSH public key",
		keyAlice + keyBob:                               "holds two keys",
		"key: " + keyAlice:                              "not an authorized_keys option",
		"~/.ssh/id_ed25519.pub":                         "is a file name",
		rfc4716Begin + "\nAAAAC3\n":                     "lacks its last line",
		"s\x00s\x00h\x00":                               "UTF-16",
	} {
		_, err := ParseSSHKeys([]string{keyAlice, entry})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "AAAAC3")
	}
}
