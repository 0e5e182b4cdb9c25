package cloudinit

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// The first lines by which a guest tells the kinds of user data apart.
const (
	headerArchive     = "#cloud-config-archive"
	headerJSONPatch   = "#cloud-config-jsonp"
	headerCloudConfig = "#cloud-config"
	headerScript      = "#!"
	headerBoothook    = "#cloud-boothook"
	headerInclude     = "#include"
	headerPartHandler = "#part-handler"
	headerJinja       = "## template: jinja"
	headerPowerShell  = "#ps1" // Read by cloudbase-init, on Windows.
)

// headerOf returns the header that text starts with, or "". Like cloud-init, it
// ignores letter case and takes the longest match.
func headerOf(text string) string {
	text = strings.TrimSpace(text)
	for _, header := range []string{
		headerArchive, headerJSONPatch, headerCloudConfig, headerScript, headerBoothook,
		headerInclude, headerPartHandler, headerJinja, headerPowerShell,
	} {
		if len(text) >= len(header) && strings.EqualFold(text[:len(header)], header) {
			return header
		}
	}
	return ""
}

// CheckUserData says why a guest would reject or ignore s as its user data or
// vendor data. Empty text passes. The error never quotes s, and counts lines as
// s has them.
func CheckUserData(s string) error {
	text, err := checkText(s)
	if err != nil || text == "" {
		return err
	}
	if isMIME(text) {
		return checkMIME(text)
	}
	text = withLineNumbersOf(s, text)
	if header := headerOf(text); header != "" {
		return checkDocument(header, text)
	}
	return checkHeaderless(text)
}

// withLineNumbersOf puts blank lines before clean, so that an error counts lines as original has them.
func withLineNumbersOf(original, clean string) string {
	return strings.Repeat("\n", max(0, strings.Count(original, "\n")-strings.Count(clean, "\n"))) + clean
}

func checkDocument(header, text string) error {
	_, body, _ := strings.Cut(strings.TrimSpace(text), "\n")
	switch header {
	case headerCloudConfig:
		return checkShape(text, yaml.MappingNode, `a cloud-config must consist of "key: value" entries`)
	case headerArchive:
		return checkShape(text, yaml.SequenceNode, "a cloud-config archive must be a list")
	case headerJSONPatch:
		if !json.Valid([]byte(body)) {
			return errors.New("the patch after the first line is not valid JSON")
		}
	case headerJinja:
		return checkJinja(text, body)
	}
	return nil
}

func checkShape(text string, kind yaml.Kind, rule string) error {
	root, err := parseForGuest(text)
	if err != nil {
		return err
	}
	if root.Kind != kind && root.Line > 0 {
		return fmt.Errorf("line %d: %s", root.Line, rule)
	}
	return checkUserEntries(root)
}

var jinjaTag = regexp.MustCompile(`\{[{%#]`)

// checkJinja checks as much as is certain before the guest renders the template.
func checkJinja(text, body string) error {
	header := headerOf(body)
	switch {
	case header == "" && strings.HasPrefix(strings.TrimSpace(body), "{"):
		return nil
	case !slices.Contains([]string{headerCloudConfig, headerJSONPatch, headerScript, headerBoothook}, header):
		return fmt.Errorf("cloud-init would ignore this template: the line after %q must be %q, %q or %q",
			headerJinja, headerCloudConfig, "#!/bin/sh", headerBoothook)
	case header == headerCloudConfig && !jinjaTag.MatchString(body):
		return checkDocument(header, text)
	}
	return nil
}

var (
	misspeltHeader = regexp.MustCompile(`(?i)^#*\s*(cloud[-_ ]?(config|init)|template\s*:\s*jinja)\s*(\n|$)`)
	lateHeader     = regexp.MustCompile(`(?im)^(#cloud-config\s*$|#!/|## template: jinja)`)
	talosKey       = regexp.MustCompile(`(?m)^(machine:|(version|apiVersion): *["']?v1alpha1)`)
)

// checkHeaderless accepts the formats of guests that read the seed without
// cloud-init, and otherwise names the likeliest reason for the missing header.
func checkHeaderless(text string) error {
	if isWindowsScript(text) {
		return nil
	}
	documents, err := parseYAML(text)
	if slices.ContainsFunc(documents, isMachineConfig) {
		return nil
	}
	if err != nil && talosKey.MatchString(text) {
		return err
	}
	const ignored = "cloud-init would ignore this text: "
	trimmed := strings.TrimSpace(text)
	if misspeltHeader.MatchString(trimmed) {
		return fmt.Errorf(ignored+"its first line must be spelt exactly %q or %q", headerCloudConfig, headerJinja)
	}
	if strings.HasPrefix(strings.ToLower(trimmed), "content-type:") {
		return errors.New(ignored + `a MIME message needs a "MIME-Version: 1.0" header, and its headers must not be indented`)
	}
	if at := lateHeader.FindStringIndex(text); at != nil {
		return fmt.Errorf(ignored+"the header on line %d must be the first line", 1+strings.Count(text[:at[0]], "\n"))
	}
	if decoded, err := base64.StdEncoding.DecodeString(trimmed); err == nil {
		if plain := string(decoded); headerOf(plain) != "" || isMIME(plain) || strings.HasPrefix(plain, "\x1f\x8b") {
			return errors.New(ignored + "it is encoded in base64; give the plain text")
		}
	}
	return fmt.Errorf(ignored+"it must start with %q, %q, %q, %q or %q, or be a MIME message, a Talos machine config, an Ignition config or a script for cloudbase-init",
		headerCloudConfig, "#!/bin/sh", headerJinja, headerInclude, headerBoothook)
}

// isMachineConfig reports whether document is one of Talos or Ignition.
func isMachineConfig(document *yaml.Node) bool {
	root := document.Content[0]
	is := func(key string) bool {
		value := lookup(root, key)
		return value != nil && value.Value == "v1alpha1"
	}
	return lookup(lookup(root, "ignition"), "version") != nil ||
		is("version") && lookup(root, "machine") != nil ||
		is("apiVersion") && lookup(root, "kind") != nil
}

// cloudConfigsIn returns the cloud-configs of text that can be read without rendering or fetching.
func cloudConfigsIn(text string) []*yaml.Node {
	parts := []part{{header: headerOf(text), text: text}}
	if isMIME(text) {
		parts, _ = splitMIME(text)
	}
	var configs []*yaml.Node
	for _, p := range parts {
		if p.header == headerCloudConfig || p.header == headerJinja && !jinjaTag.MatchString(p.text) {
			if config, err := parseForGuest(p.text); err == nil {
				configs = append(configs, config)
			}
		}
	}
	return configs
}
