package opennebula

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
)

// The variables from which one-context takes what cloud-init takes from the user data. Their
// readers are loc-20-set-username-password, net-97-start-script and context.ps1 in one-apps.
const (
	addressUser        = Context + "/USERNAME"
	addressHash        = Context + "/CRYPTED_PASSWORD_BASE64"
	addressStartScript = Context + "/START_SCRIPT_BASE64"
)

var (
	clearPasswords = []string{Context + "/PASSWORD", Context + "/PASSWORD_BASE64"}
	passwords      = append([]string{addressHash, Context + "/CRYPTED_PASSWORD"}, clearPasswords...)
	startScripts   = []string{addressStartScript, Context + "/START_SCRIPT"}
)

// maxExported is the longest value that one-context can export. With a longer one, Linux starts none of its scripts.
const maxExported = 128<<10 - len(addressStartScript)

// OneContextSpec is about a guest that runs OpenNebula's own tools, one-context, in place of cloud-init.
type OneContextSpec struct {
	// Possible is set unless the program rules such a guest out, and Windows if it shows that the guest runs Windows.
	Possible, Windows bool
	// Lost says by input what such a guest would not get, and why.
	Lost map[string]string
}

// AddOneContext adds the settings that are not empty. What the program's own context says comes first.
func (s *Spec) AddOneContext(user, hash, startScript Setting) {
	declared := func(address string) bool { return s.Settings[address].Value != "" }
	add := func(address string, setting Setting) {
		if setting.Value != "" && !declared(address) {
			setting.OneContext = true
			s.Settings[address] = setting
		}
	}
	if CheckText(user.Value) != nil || CheckContext(addressUser, user.Value, true, nil) != nil {
		s.OneContext.Lost[user.Paths[0]] = "a context variable cannot hold that name, so neither it nor the password is set"
	} else {
		add(addressUser, user)
		if !slices.ContainsFunc(passwords, declared) {
			add(addressHash, hash)
		}
	}
	if len(startScript.Value) > maxExported {
		s.OneContext.Lost[startScript.Paths[0]] = "it can run scripts of up to 95 KiB"
	} else {
		add(addressStartScript, startScript)
	}
	if len(s.Settings[Context+"/USER_DATA"].Value) > maxExported {
		path := s.Settings[Context+"/USER_DATA"].Paths[0]
		s.OneContext.Lost[path] = "with more than 95 KiB of user data it sets up nothing at all, not even the network"
	}
}

// inherited returns the value that the VM has, or that a new one gets from its template.
func (f facts) inherited(address string) string {
	if f.vm.element != nil {
		return f.vm.value(address)
	}
	return f.template.text(strings.TrimPrefix(address, Attributes+"/"))
}

// hasOwn reports whether the program's context, the template or somebody's edit gives the VM one of the addresses.
func (f facts) hasOwn(addresses ...string) bool {
	return slices.ContainsFunc(addresses, func(address string) bool {
		if s, declared := f.spec.Settings[address]; declared && !s.OneContext {
			return true
		}
		return f.inherited(address) != "" && (f.vm.element == nil || f.record.Applied[address] == nil)
	})
}

// hasClearPassword also counts one that preview does not know yet.
func (f facts) hasClearPassword() bool {
	return f.hasOwn(clearPasswords...) || slices.ContainsFunc(f.spec.Unknown, func(path string) bool {
		return path == "context" || slices.Contains(clearPasswords, strings.ToUpper(strings.Join(input.SplitPath(path), "/")))
	})
}

// runsWindows goes by the signs that a VM for Windows usually has, since the server does not know a guest's system.
func (f facts) runsWindows() bool {
	logo := f.spec.Settings[Attributes+"/LOGO"].Value + f.inherited(Attributes+"/LOGO")
	return f.spec.OneContext.Windows || strings.Contains(strings.ToLower(logo), "windows") ||
		strings.EqualFold(f.inherited("FEATURES/HYPERV"), "YES")
}

// unfitForOneContext lists the settings for one-context that this VM is not to get.
func (f facts) unfitForOneContext() (addresses []string) {
	switch {
	case !f.takesAccount():
		addresses = append(addresses, addressUser, addressHash)
	case f.runsWindows() && !f.hasClearPassword():
		// Given a name alone, context.ps1 makes an administrator with an empty password.
		addresses = append(addresses, addressUser, addressHash)
	}
	if !f.takesStartScript() {
		addresses = append(addresses, addressStartScript)
	}
	return slices.DeleteFunc(addresses, func(address string) bool { return !f.spec.Settings[address].OneContext })
}

// takesAccount is false for a VM that was denied these variables, until its account is edited: losing a sign of
// Windows does not make it Linux. The name and the hash come together, since a hash alone would become root's.
func (f facts) takesAccount() bool {
	ours := func(address string) bool {
		return f.spec.Settings[address].OneContext && f.record.Applied[address] != nil
	}
	if f.vm.element == nil || ours(addressUser) || ours(addressHash) {
		return true
	}
	account := []string{"cloudInit.user", "cloudInit.password", "cloudInit.oneContext"}
	for _, address := range passwords {
		account = slices.Concat(account, f.spec.Settings[address].Paths, f.record.Applied[address])
	}
	return slices.ContainsFunc(account, f.spec.Changed.Covers) && !f.spec.Unmanaged.Covers("cloudInit.user")
}

// takesStartScript never lets a script for the first boot come to a guest that is past that: it would run at once.
func (f facts) takesStartScript() bool {
	switch {
	case f.hasOwn(startScripts...):
		return false
	case f.vm.element == nil, slices.ContainsFunc(f.record.Applied[addressStartScript], input.Paths{"cloudInit"}.Covers):
		return true
	}
	return !f.vm.hasRun() && f.spec.Changed.Touches("cloudInit")
}

// leaveOut takes settings out of the operation. One that an existing VM has from us is then reset.
func (o *operation) leaveOut(addresses []string) {
	o.spec.Settings = maps.Clone(o.spec.Settings)
	for _, address := range addresses {
		if address == addressStartScript {
			o.unsentScripts = o.spec.Settings[address].Paths
		}
		delete(o.spec.Settings, address)
		if o.vm.element == nil {
			delete(o.record.Applied, address)
		}
	}
}

// lostOnOneContext returns a warning for each input that a guest with one-context would not get in full.
func (f facts) lostOnOneContext() (warnings []string) {
	if !f.spec.OneContext.Possible {
		return nil
	}
	lost := maps.Clone(f.spec.OneContext.Lost)
	for _, path := range f.unsentScripts {
		lost[path] = "a script is not added to a guest that has booted"
		if f.hasOwn(startScripts...) {
			lost[path] = "it runs one start script, and the context has one already"
		}
	}
	if f.runsWindows() {
		maps.Copy(lost, f.lostOnWindows())
	}
	for _, path := range input.SortedKeys(lost) {
		if f.vm.element == nil || f.spec.Changed.Covers(path) || f.spec.Changed.Covers("cloudInit.oneContext") {
			warnings = append(warnings, fmt.Sprintf("%s does not fully reach a guest that runs one-context: %s. "+
				"If this image runs cloud-init, drop cloudInit.oneContext", path, lost[path]))
		}
	}
	return warnings
}

func (f facts) lostOnWindows() map[string]string {
	lost := map[string]string{}
	for _, path := range slices.Concat(f.spec.Settings[Context+"/USER_DATA"].Paths, f.spec.Settings[Context+"/DNS"].Paths) {
		switch path {
		case "cloudInit.user", "cloudInit.password":
			if !f.hasClearPassword() {
				lost[path] = "on Windows it needs the password in the clear, so give that as context.PASSWORD"
			}
		case "cloudInit.userData", "cloudInit.vendorData":
			lost[path] = "on Windows it reads no user data, but runs the PowerShell of context.START_SCRIPT_BASE64 at every boot"
		case "cloudInit.dnsServers":
			lost[path] = "on Windows it takes only the virtual network's servers"
		}
	}
	return lost
}
