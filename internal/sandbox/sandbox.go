// Package sandbox sets up Pulumi for the demo and the tests: with no account and no network,
// and out of reach of the user's own login, state and clusters.
package sandbox

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// private lists the prefixes of the variables that name a user's backend, cluster or collector.
var private = []string{"PULUMI_", "PROXMOX_", "PM_", "ONE_", "OPENNEBULA_", "OTEL_"}

// PrivateNames lists the variables of the process that [Env] leaves out.
func PrivateNames() (names []string) {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if slices.ContainsFunc(private, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			names = append(names, name)
		}
	}
	return names
}

// Env returns the process's environment without the user's Pulumi and cluster
// settings, and with a Pulumi home and a file backend that it creates in dir.
func Env(dir string) (map[string]string, error) {
	env := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	for _, name := range PrivateNames() {
		delete(env, name)
	}
	home, state := filepath.Join(dir, "pulumi-home"), filepath.Join(dir, "state")
	env["PULUMI_HOME"] = home
	env["PULUMI_BACKEND_URL"] = (&url.URL{Scheme: "file", Path: filepath.ToSlash(state)}).String()
	env["PULUMI_CONFIG_PASSPHRASE"] = "sandbox"
	env["PULUMI_SKIP_UPDATE_CHECK"] = "true"
	env["PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION"] = "true"
	env["PULUMI_DISABLE_REGISTRY_RESOLVE"] = "true"
	env["PULUMI_IGNORE_AMBIENT_PLUGINS"] = "true"
	env["PULUMI_DIY_BACKEND_DISABLE_CHECKPOINT_BACKUPS"] = "true"
	return env, errors.Join(os.MkdirAll(home, 0o700), os.MkdirAll(state, 0o700))
}

// InstallPlugin links the plugin at path into the Pulumi home of env.
func InstallPlugin(env map[string]string, path, version string) error {
	dir := filepath.Join(env["PULUMI_HOME"], "plugins", "resource-virt-v"+version)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return os.Symlink(path, filepath.Join(dir, filepath.Base(path)))
}

// List writes an environment as os/exec wants it.
func List(env map[string]string) []string {
	list := make([]string, 0, len(env))
	for name, value := range env {
		list = append(list, name+"="+value)
	}
	return list
}
