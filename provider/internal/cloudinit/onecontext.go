package cloudinit

import (
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"
)

// OneContext is a seed's documents as one-context takes them, which OpenNebula's own images run in place
// of cloud-init. Of [Seed.PlainDocument] it reads only write_files and runcmd (one-apps, one_cloudinit.rb).
type OneContext struct {
	// Foreign is set if the user data is for a system that has no one-context, such as Talos.
	Foreign bool
	// Windows is set if it is a script for Windows.
	Windows bool
	// StartScript runs those of the documents that are scripts, once. Scripts names their fields.
	StartScript string
	Scripts     []string
	// Lost says by field what one-context ignores of it. It quotes nothing.
	Lost map[string]string
}

// OneContext sorts the seed's documents by how they can reach one-context.
func (s Seed) OneContext() OneContext {
	s = s.canonical()
	c := OneContext{Lost: map[string]string{}, Windows: isWindowsScript(s.UserData) || headerOf(s.UserData) == headerPowerShell}
	if s.UserData != "" && headerOf(s.UserData) == "" && !isMIME(s.UserData) && !c.Windows {
		return OneContext{Foreign: true}
	}
	if s.UpgradePackages != nil && *s.UpgradePackages {
		c.Lost["upgradePackages"] = "it upgrades no packages"
	}
	plain, _ := s.PlainDocument()
	var scripts []string
	for _, document := range []struct{ field, text string }{{"vendorData", s.VendorData}, {"userData", s.UserData}} {
		if headerOf(document.text) == headerScript {
			scripts = append(scripts, document.text)
			c.Scripts = append(c.Scripts, document.field)
		} else if lost := lostOf(document.text, plain); lost != "" {
			c.Lost[document.field] = lost
		}
	}
	if len(scripts) > 0 {
		c.StartScript = runOnce(scriptDirectory, scripts)
	}
	return c
}

// lostOf says what one-context ignores of a document that travels in plain.
func lostOf(document, plain string) string {
	if document == "" {
		return ""
	}
	root, err := parseForGuest(document)
	switch {
	case headerOf(document) != headerCloudConfig || err != nil:
		return "it takes only a plain cloud-config or a #! script, and those only on Linux and FreeBSD"
	case len(root.Content) == 0:
		return ""
	case isMIME(plain):
		return "it reads no MIME message, which this needs to travel with the other fields"
	case hasNode(root, func(n *yaml.Node) bool { return n.Kind == yaml.AliasNode }):
		return "it reads no cloud-config that has a YAML alias"
	}
	for i := 0; i < len(root.Content); i += 2 {
		if key := root.Content[i].Value; key != "write_files" && key != "runcmd" {
			return "it ignores every key but write_files and runcmd"
		}
	}
	return ""
}

// scriptDirectory is in the guest. Once it exists, the scripts have been started.
const scriptDirectory = "/var/lib/one-context/user-scripts"

// runOnce wraps scripts, since one-context runs its start script at every boot and after every
// change of the context. Like cloud-init, it tries each of them once, whether or not it succeeds.
func runOnce(directory string, scripts []string) string {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	var b strings.Builder
	fmt.Fprintf(&b, "#!/bin/sh\ndir=%s\n", quote(directory))
	b.WriteString("[ -d \"$dir\" ] && exit 0\nmkdir -m 700 \"$dir\" && sync && cd / || exit\nstatus=0\n")
	for i, script := range scripts {
		fmt.Fprintf(&b, "printf %%s %s >\"$dir/%d\" && chmod 700 \"$dir/%[2]d\" && \"$dir/%[2]d\" || status=$?\n", quote(script), i+1)
	}
	b.WriteString("exit $status\n")
	return b.String()
}
