package redact

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestVerbatimHidesOnlyTheExactSpelling(t *testing.T) {
	for name, c := range map[string]struct {
		text    string
		secrets []string
		want    string
	}{
		"every occurrence":     {"hunter2 and hunter2", []string{"hunter2"}, "[secret] and [secret]"},
		"one within another":   {"got hunter2-plus", []string{"hunter2", "hunter2-plus"}, "got [secret]"},
		"two that overlap":     {"got abcdefgh", []string{"abcde", "defgh"}, "got [secret]"},
		"its own quotes":       {`got "abc"`, []string{`"abc"`}, "got [secret]"},
		"another case":         {"wrong state", []string{"STATE"}, "wrong state"},
		"short and empty ones": {"NETWORK=YES", []string{"YES", ""}, "NETWORK=YES"},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, Verbatim(c.text, c.secrets)) })
	}
}

func TestFormsHidesWhatAServerMakesOfASecret(t *testing.T) {
	const document = "#cloud-config\npassword: correct horse\nruncmd: [ls]\n"
	for name, c := range map[string]struct{ secret, text, want string }{
		"another case":          {"Hunter", "got HUNTER", "got [secret]"},
		"trimmed":               {" hunter\n", "got hunter.", "got [secret]."},
		"escaped for a query":   {"a b&c", "got a+b%26c or a%20b%26c", "got [secret] or [secret]"},
		"escaped for HTML":      {"a<b>c", "got a&lt;b&gt;c", "got [secret]"},
		"quoted":                {`ab"cd`, `got "ab\"cd"`, `got "[secret]"`},
		"base64":                {"hunter", "got " + base64.StdEncoding.EncodeToString([]byte("hunter")), "got [secret]"},
		"an option's value":     {"user=admin,mode=fast", "no user admin", "no user [secret]"},
		"an item of a list":     {"red,blue", `"blue" is not blue`, `"[secret]" is not blue`},
		"a part of a URL":       {"https://me:sesame@files.test/private", "files.test refused sesame", "[secret] refused [secret]"},
		"a line of a document":  {document, "at password: correct horse", "at [secret]"},
		"a document's header":   {document, "begin with #cloud-config", "begin with #cloud-config"},
		"a short one in quotes": {"42", `"42" is below 420`, `"[secret]" is below 420`},
		"a blank one":           {" \n", "a b\n", "a b\n"},
		"after a wide letter":   {"hunter", "İİ hunter", "İİ [secret]"},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, Forms(c.text, FormsOf(c.secret))) })
	}
}

func TestHidingOneSecretDoesNotBreakUpAnother(t *testing.T) {
	assert.Equal(t, "got [secret]", Forms("got abcdefgh", FormsOf("abcde"), FormsOf("defgh")))
}

func FuzzASecretIsNeverLeftWhole(f *testing.F) {
	f.Add("before ", "hunter2", " after")
	f.Add("aa", "aaaa", "aa")
	f.Fuzz(func(t *testing.T, before, secret, after string) {
		if len(strings.TrimSpace(secret)) < Shortest {
			t.Skip()
		}
		text := before + secret + after
		for _, shown := range []string{Verbatim(text, []string{secret}), Forms(text, FormsOf(secret))} {
			for stretch := range strings.SplitSeq(shown, Placeholder) {
				assert.NotContains(t, stretch, secret)
			}
		}
	})
}
