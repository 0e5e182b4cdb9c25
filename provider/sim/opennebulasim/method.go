package opennebulasim

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/tmpl"
	"github.com/pulumivirt/pulumi-virt/provider/sim/opennebulasim/internal/xmlrpc"
)

// The codes of a failed call.
const (
	codeAuthentication = 256
	codeAuthorization  = 512
	codeMissing        = 1024
	codeAction         = 2048
	codeArgument       = 4096
	codeInternal       = 8192
	codeAllocate       = 16384
)

// Error is the server's refusal of a call.
type Error struct {
	// Code is OpenNebula's code, such as 1024 for a missing object, or a negative XML-RPC fault.
	Code    int
	Message string
	object  int
}

// Error returns the server's words.
func (e *Error) Error() string { return e.Message }

func fail(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), object: -1}
}

// args are the parameters after the session, already checked against the method's signature.
type args []any

func optional[T any](a args, i int, fallback T) T {
	if i < len(a) {
		return a[i].(T)
	}
	return fallback
}

func (a args) int(i int) int     { return optional(a, i, -1) }
func (a args) text(i int) string { return optional(a, i, "") }
func (a args) flag(i int) bool   { return optional(a, i, false) }

type handler func(a args) (any, *Error)

type method struct {
	// signature has a letter for each parameter: int, string or boolean. Those after | are optional.
	signature string
	since     version
	run       handler
}

// methodTable lists the methods of the API, without their prefix "one.".
func (c *Cloud) methodTable() map[string]method {
	return map[string]method{
		"system.version": {"", 0, func(args) (any, *Error) { return c.versionText, nil }},
		"system.config":  {"", 0, c.system.systemConfig},

		"vm.allocate":   {"s|b", 0, c.creation.allocate},
		"vm.info":       {"i|b", 0, info(c, vmKind)},
		"vm.action":     {"si", 0, c.actions.action},
		"vm.recover":    {"ii", 0, on(c, vmKind, admin, c.actions.recoverVM)},
		"vm.deploy":     {"ii|bis", 0, on(c, vmKind, admin, c.placement.deploy)},
		"vm.migrate":    {"iib|bii", 0, on(c, vmKind, admin, c.placement.migrate)},
		"vm.resize":     {"is|b", 0, on(c, vmKind, manage, c.configuration.resize)},
		"vm.update":     {"is|i", 0, on(c, vmKind, manage, c.configuration.updateVM)},
		"vm.updateconf": {"is|i", 0, on(c, vmKind, manage, c.configuration.updateConf)},
		"vm.attach":     {"is", 0, on(c, vmKind, manage, c.disks.attach)},
		"vm.detach":     {"ii", 0, on(c, vmKind, manage, c.disks.detach)},
		"vm.diskresize": {"iis", 0, on(c, vmKind, manage, c.disks.resize)},
		"vm.disksaveas": {"iissi", 0, c.disks.saveAs},
		"vm.attachnic":  {"is", 0, on(c, vmKind, manage, c.nics.attach)},
		"vm.detachnic":  {"ii", 0, on(c, vmKind, manage, c.nics.detach)},
		"vm.updatenic":  {"iis|i", 606, on(c, vmKind, manage, c.nics.update)},
		"vm.attachsg":   {"iii", 604, on(c, vmKind, manage, c.nics.attachSecurityGroup)},
		"vm.detachsg":   {"iii", 604, on(c, vmKind, manage, c.nics.detachSecurityGroup)},
		"vm.rename":     {"is", 0, rename(c, vmKind)},
		"vm.chmod":      {"iiiiiiiiii", 0, chmod(c, vmKind)},
		"vm.chown":      {"iii", 0, chown(c, vmKind)},
		"vm.lock":       {"ii|b", 0, lockObject(c, vmKind)},
		"vm.unlock":     {"i", 0, unlockObject(c, vmKind)},

		"image.allocate":   {"si|b", 0, c.imageManager.allocate},
		"image.info":       {"i|b", 0, info(c, imageKind)},
		"image.clone":      {"is|i", 0, c.imageManager.clone},
		"image.delete":     {"i|b", 0, on(c, imageKind, manage, c.imageManager.delete)},
		"image.persistent": {"ib", 0, on(c, imageKind, manage, c.imageManager.setPersistent)},
		"image.enable":     {"ib", 0, on(c, imageKind, manage, c.imageManager.enable)},
		"image.chtype":     {"is", 0, on(c, imageKind, manage, c.imageManager.setType)},
		"image.update":     {"is|i", 0, on(c, imageKind, manage, c.imageManager.update)},
		"image.rename":     {"is", 0, rename(c, imageKind)},
		"image.chmod":      {"iiiiiiiiii", 0, chmod(c, imageKind)},
		"image.chown":      {"iii", 0, chown(c, imageKind)},
		"image.lock":       {"ii|b", 0, lockObject(c, imageKind)},
		"image.unlock":     {"i", 0, unlockObject(c, imageKind)},

		"template.allocate":    {"s", 0, c.templateAPI.allocate},
		"template.info":        {"i|bb", 0, info(c, templateKind)},
		"template.instantiate": {"is|bsb", 0, c.templateAPI.instantiate},
		"template.update":      {"is|i", 0, on(c, templateKind, manage, c.templateAPI.update)},
		"template.delete":      {"i|b", 0, on(c, templateKind, manage, c.templateAPI.delete)},
		"template.rename":      {"is", 0, rename(c, templateKind)},
		"template.chmod":       {"iiiiiiiiii|b", 0, chmod(c, templateKind)},
		"template.chown":       {"iii", 0, chown(c, templateKind)},

		"vn.info":        {"i|b", 0, info(c, networkKind)},
		"secgroup.info":  {"i|b", 0, info(c, securityGroupKind)},
		"datastore.info": {"i|b", 0, info(c, datastoreKind)},
		"host.info":      {"i|b", 0, info(c, hostKind)},
		"user.info":      {"i|b", 0, c.accounts.userInfo},
		"group.info":     {"i|b", 0, c.accounts.groupInfo},
		"zone.info":      {"i|b", 0, c.system.zoneInfo},

		"vmpool.info":         {"iiii|s", 0, vmPool(c, false)},
		"vmpool.infoextended": {"iiii|s", 0, vmPool(c, true)},
		"imagepool.info":      {"iii", 0, filteredPool(c, imageKind)},
		"templatepool.info":   {"iii", 0, filteredPool(c, templateKind)},
		"vnpool.info":         {"iii", 0, filteredPool(c, networkKind)},
		"secgrouppool.info":   {"iii", 0, filteredPool(c, securityGroupKind)},
		"datastorepool.info":  {"", 0, wholePool(c, datastoreKind)},
		"hostpool.info":       {"", 0, wholePool(c, hostKind)},
		"clusterpool.info":    {"", 0, c.system.clusterPool},
		"userpool.info":       {"", 0, c.accounts.userPool},
		"grouppool.info":      {"", 0, c.accounts.groupPool},
		"zonepool.info":       {"", 0, c.system.zonePool},
	}
}

// Call makes a call as the administrator, as if by hand: Call("one.vm.action", "poweroff", 7). It
// takes no time, is not intercepted and is not among [Cloud.Requests]. The result is an int or a
// string, and a refusal is an [*Error].
func (c *Cloud) Call(method string, params ...any) (any, error) {
	return c.CallAs(adminName+":"+c.password, method, params...)
}

// CallAs is [Cloud.Call] with another session, written "user:password".
func (c *Cloud) CallAs(session, method string, params ...any) (any, error) {
	defer c.enter()()
	result, err := c.dispatch(method, append([]any{session}, params...), false, nil)
	if err != nil {
		return nil, err
	}
	return result, nil
}

func (c *Cloud) dispatch(name string, params []any, failStep bool, actor *referee.Actor) (any, *Error) {
	for _, param := range params {
		if why := xmlrpc.BeyondBMP(param); why != "" {
			return nil, notACall(why)
		}
	}
	short, prefixed := strings.CutPrefix(name, "one.")
	m, known := c.methods[short]
	if !prefixed || !known || c.version < m.since {
		return nil, fail(faultNoMethod, "Method '%s' not defined", name)
	}
	if err := checkTypes("s"+m.signature, params); err != nil {
		return nil, err
	}
	c.cause = &cause{user: c.accounts.authenticate(params[0].(string)), requestID: rand.N(10000), failStep: failStep, actor: actor}
	var result any
	err := fail(codeAuthentication, "User couldn't be authenticated, aborting call.")
	if c.cause.user != nil {
		c.reporter.reportRequest(short, params[1:])
		result, err = m.run(params[1:])
	}
	if err != nil {
		err.Message = "[" + name + "] " + err.Message
		result = err.Message
	}
	if why := xmlrpc.BeyondBMP(result); why != "" {
		return nil, fail(faultInternal, "Unexpected error executing code for particular method, detected by "+
			"Xmlrpc-c method registry code.  Method did not fail; rather, it did not complete at all.  %s", why)
	}
	return result, err
}

func checkTypes(signature string, params []any) *Error {
	required, rest, _ := strings.Cut(signature, "|")
	for i, letter := range required + rest {
		if i >= len(params) {
			return pick(i < len(required), fail(faultType, "Not enough parameters"), nil)
		}
		var ok bool
		switch params[i].(type) {
		case int:
			ok = letter == 'i'
		case string:
			ok = letter == 's'
		case bool:
			ok = letter == 'b'
		}
		if !ok {
			wanted := map[rune]string{'i': "integer", 's': "a string", 'b': "boolean"}[letter]
			return fail(faultType, "Parameter that is supposed to be %s is not", wanted)
		}
	}
	return nil
}

// templateArg parses a parameter. Methods differ in the code that they give a syntax error.
func templateArg(text string, code int) (tmpl.Template, *Error) {
	t, err := tmpl.Parse(text)
	if err != nil {
		return nil, fail(code, "%s", err)
	}
	return t, nil
}

// updated returns current after an update call. An update that cannot be stored is ignored, with no error.
func updated(current tmpl.Template, a args) (tmpl.Template, *Error) {
	mode := optional(a, 2, 0)
	if mode != 0 && mode != 1 {
		return nil, fail(codeArgument, "Wrong update type")
	}
	given, err := tmpl.Parse(a.text(1))
	if err != nil {
		return nil, fail(codeAction, "Cannot update template. %s", err)
	}
	if !given.Storable() {
		return current, nil
	}
	next := pick(mode == 1, current.Clone(), nil)
	next.Merge(given)
	return next, nil
}

// The XML-RPC faults of the server's library.
const (
	faultInternal = -500
	faultType     = -501
	faultParse    = -503
	faultNoMethod = -506
)

func notACall(why string) *Error {
	return &Error{Code: faultParse, Message: "Call XML not a proper XML-RPC call.  " + why}
}
