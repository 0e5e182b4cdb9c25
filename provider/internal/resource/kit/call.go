package kit

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/pulumi/pulumi/sdk/v3/go/common/resource"

	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

// Call is what infer hides from a resource about the request that it serves.
type Call struct {
	URN resource.URN
	// Unknown lists the inputs that have no value yet. They read as unset, and must not count as dropped.
	Unknown lifecycle.Paths
	// Ignored lists the inputs of the ignoreChanges option. They are neither compared nor written.
	Ignored lifecycle.Paths
	// Empty lists the inputs that are an empty list, which decodes like no list at all. EmptyInState is the same for outputs.
	Empty, EmptyInState lifecycle.Paths

	secrets        []string
	unknownOutputs lifecycle.Paths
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

// HandsOff lists the inputs that an update may neither write nor reset.
func (c *Call) HandsOff() lifecycle.Paths { return slices.Concat(c.Unknown, c.Ignored) }

// OutputsUnknown marks outputs as unknown in preview. In the preview of an update every
// other output keeps the value that Update returns, unless it mirrors an unknown input.
func (c *Call) OutputsUnknown(paths ...string) { c.unknownOutputs = append(c.unknownOutputs, paths...) }

// OutputsKnown marks outputs as known in the preview of a create, where
// otherwise only those are that mirror a given input.
func (c *Call) OutputsKnown(names ...string) { c.knownOutputs = append(c.knownOutputs, names...) }

// shortestRedacted keeps a secret such as "1" from garbling every message.
const shortestRedacted = 4

// redact is the last line of defence: a server may quote an input in its error.
func (c *Call) redact(text string) string {
	for _, secret := range c.secrets {
		if secret = strings.TrimSpace(secret); len(secret) >= shortestRedacted {
			quoted := strconv.Quote(secret)
			text = strings.NewReplacer(quoted[1:len(quoted)-1], "[secret]", secret, "[secret]").Replace(text)
		}
	}
	return text
}

func (c *Call) redactError(err error) error {
	if err == nil || c.redact(err.Error()) == err.Error() {
		return err
	}
	return errors.New(c.redact(err.Error()))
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
		// What is said after Ctrl-C matters most, so the logger outlives the request.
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
