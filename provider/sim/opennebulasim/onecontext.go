package opennebulasim

import (
	"cmp"
	"encoding/base64"

	"gopkg.in/yaml.v3"
)

// OneContext is what OpenNebula's own guest tools for Linux make of a context.
// It follows the scripts in etc/one-context.d of the project one-apps.
type OneContext struct {
	// User gets the password and the keys.
	User string
	// At most one of PasswordHash and Password is set.
	PasswordHash, Password string
	Keys, Hostname         string
	// Files holds the content of write_files by path, and Commands is runcmd. Both apply once.
	Files    map[string]string
	Commands []string
	// StartScript runs at every boot, and after every change of the context.
	StartScript string
}

// maxExported is the most that Linux passes to a program in one variable.
const maxExported = 128 << 10

// OneContext reads the guest's CD. Nothing is set up if a variable is too long to be exported.
func (v VM) OneContext() (guest OneContext) {
	context := v.GuestContext
	for key, value := range context {
		if len(key)+len("=")+len(value) >= maxExported {
			return guest
		}
	}
	decode := func(text string) string {
		decoded, _ := base64.StdEncoding.DecodeString(text)
		return string(decoded)
	}
	guest.User = cmp.Or(context["USERNAME"], "root")
	guest.Keys, guest.Hostname = context["SSH_PUBLIC_KEY"], context["SET_HOSTNAME"]
	guest.StartScript = cmp.Or(decode(context["START_SCRIPT_BASE64"]), context["START_SCRIPT"])
	switch {
	case context["CRYPTED_PASSWORD_BASE64"] != "":
		guest.PasswordHash = decode(context["CRYPTED_PASSWORD_BASE64"])
	case context["PASSWORD_BASE64"] != "":
		guest.Password = decode(context["PASSWORD_BASE64"])
	case context["CRYPTED_PASSWORD"] != "":
		guest.PasswordHash = context["CRYPTED_PASSWORD"]
	default:
		guest.Password = context["PASSWORD"]
	}
	userData := cmp.Or(context["USER_DATA"], context["USERDATA"])
	if cmp.Or(context["USER_DATA_ENCODING"], context["USERDATA_ENCODING"]) == "base64" {
		userData = decode(userData)
	}
	guest.readUserData(userData)
	return guest
}

// readUserData takes one plain YAML document, and of that only two keys.
func (guest *OneContext) readUserData(text string) {
	var config struct {
		Files    []struct{ Path, Content string } `yaml:"write_files"`
		Commands []string                         `yaml:"runcmd"`
	}
	if yaml.Unmarshal([]byte(text), &config) != nil {
		return
	}
	guest.Commands = config.Commands
	guest.Files = map[string]string{}
	for _, file := range config.Files {
		guest.Files[file.Path] = file.Content
	}
}
