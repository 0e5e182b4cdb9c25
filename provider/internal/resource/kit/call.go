package kit

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
	"github.com/pulumivirt/pulumi-virt/provider/internal/redact"
)

// Call is what infer hides from a resource about the request that it serves.
type Call struct {
	URN resource.URN
	// Unknown lists the inputs that have no value yet. They read as unset, and must not count as dropped.
	Unknown input.Paths
	// Ignored lists the inputs of the ignoreChanges option. They are neither compared nor written.
	// Only the key of a map can be a wildcard here, and no path leads into a list.
	Ignored input.Paths
	// Empty lists the inputs that are an empty list, which decodes like no list at all. EmptyInState is the same for outputs.
	Empty, EmptyInState input.Paths

	// Secret lists the inputs that are secret.
	Secret input.Paths

	// secrets are those of the request. The first message turns them into forms, the ways to quote them.
	secrets []secretLeaf
	forms   []string
	formsMu sync.Mutex
	run     *runSecrets
	// renamer is set for the child of a component.
	renamer *Renamer

	unknownOutputs input.Paths
	knownOutputs   []string
	progressed     atomic.Bool
}

type callKey struct{}

// CallOf returns the call that ctx belongs to.
func CallOf(ctx context.Context) *Call {
	if call, ok := ctx.Value(callKey{}).(*Call); ok {
		return call
	}
	return &Call{}
}

// Unmanaged lists the inputs that an update may neither write nor reset: the unknown and the ignored.
func (c *Call) Unmanaged() input.Paths { return slices.Concat(c.Unknown, c.Ignored) }

// AnyUnknown reports whether one of the inputs is unknown, in whole or in part.
func (c *Call) AnyUnknown(paths ...string) bool { return slices.ContainsFunc(paths, c.Unknown.Touches) }

// OutputsUnknown marks outputs as unknown in preview. In the preview of an update every
// other output keeps the value that Update returns, unless it mirrors an unknown input.
func (c *Call) OutputsUnknown(paths ...string) { c.unknownOutputs = append(c.unknownOutputs, paths...) }

// OutputsKnown marks outputs as known in the preview of a create, where
// otherwise only those are that mirror a given input.
func (c *Call) OutputsKnown(names ...string) { c.knownOutputs = append(c.knownOutputs, names...) }

// hide has the secrets redacted in this call's messages.
func (c *Call) hide(secrets []secretLeaf) {
	c.formsMu.Lock()
	defer c.formsMu.Unlock()
	c.secrets = append(c.secrets, secrets...)
}

// redact makes a message fit to show: it has no secret, and a child's paths have their names in its component.
func (c *Call) redact(text string) string { return c.renamer.Text(c.withoutSecrets(text)) }

// withoutSecrets is the last line of defence: a plan, a server or a guest may quote an input.
func (c *Call) withoutSecrets(text string) string {
	if text == "" {
		return text
	}
	c.formsMu.Lock()
	defer c.formsMu.Unlock()
	for _, secret := range c.secrets {
		c.forms = append(c.forms, redact.FormsOf(secret.text)...)
	}
	c.secrets = nil
	if c.run == nil {
		return redact.Forms(text, c.forms)
	}
	return redact.Forms(text, c.forms, c.run.hiddenForms())
}

func (c *Call) redactError(err error) error {
	if err == nil || c.redact(err.Error()) == err.Error() {
		return err
	}
	return errors.New(c.redact(err.Error()))
}

func (c *Call) redactFailures(failures []p.CheckFailure) {
	for i, failure := range failures {
		failure.Reason = c.withoutSecrets(failure.Reason)
		failures[i] = c.renameFailure(failure)
	}
}

func (c *Call) redactPartial(partial *p.InitializationFailed) {
	if partial != nil {
		for i, reason := range partial.Reasons {
			partial.Reasons[i] = c.redact(reason)
		}
	}
}

// attach puts the call in ctx and sends its messages to Pulumi, or to a reporter that ctx already has.
func (c *Call) attach(ctx context.Context) context.Context {
	show := lifecycle.ReporterOf(ctx)
	if show == nil {
		// The messages after Ctrl-C say what is left, so the logger must outlive the request.
		logger := p.GetLogger(context.WithoutCancel(ctx))
		levels := map[lifecycle.Level]func(string){
			lifecycle.LevelStatus: logger.InfoStatus, lifecycle.LevelInfo: logger.Info, lifecycle.LevelWarning: logger.Warning,
		}
		show = func(level lifecycle.Level, message string) { levels[level](message) }
	}
	ctx = lifecycle.WithReporter(ctx, func(level lifecycle.Level, message string) {
		c.progressed.Store(level == lifecycle.LevelStatus)
		show(level, c.redact(message))
	})
	return context.WithValue(ctx, callKey{}, c)
}
