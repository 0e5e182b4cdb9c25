package kit

import (
	"context"
	"errors"
	"strings"
	"testing"

	p "github.com/pulumi/pulumi-go-provider"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// callLog is a provider that lists the creates and deletes which reach it.
type callLog struct {
	calls []string
	// refuses fails each create.
	refuses error
}

func (l *callLog) provider() p.Provider {
	return WrapReplacements(p.Provider{
		Check: func(_ context.Context, req p.CheckRequest) (p.CheckResponse, error) {
			return p.CheckResponse{Inputs: req.Inputs}, nil
		},
		Diff:   func(context.Context, p.DiffRequest) (p.DiffResponse, error) { return p.DiffResponse{}, nil },
		Create: l.create,
		Delete: func(context.Context, p.DeleteRequest) error {
			l.calls = append(l.calls, "delete")
			return nil
		},
	})
}

func (l *callLog) create(ctx context.Context, req p.CreateRequest) (p.CreateResponse, error) {
	replaced, err := replacedBy[probeState, sampleRecord](ctx)
	if err != nil {
		return p.CreateResponse{}, err
	}
	call := "create"
	if req.DryRun && replaced.Rehearsal {
		call = "rehearse"
	}
	call += " " + req.Properties.Get("name").AsString()
	if replaced != nil {
		call += " for " + Value(replaced.State.Name)
	}
	if replaced != nil && replaced.DeleteIsNext {
		call += ", which goes next"
	}
	l.calls = append(l.calls, call)
	return p.CreateResponse{}, l.refuses
}

// play sends Pulumi's calls for a resource named old that the program names new, until one fails.
func (l *callLog) play(ctx context.Context, calls string) (err error) {
	provider := l.provider()
	old, inputs := props(obj{"name": "old"}), props(obj{"name": "new"})
	for call := range strings.FieldsSeq(calls) {
		switch call {
		case "check":
			_, err = provider.Check(ctx, p.CheckRequest{Urn: probeURN, State: old, Inputs: inputs})
		case "checkAsNew":
			_, err = provider.Check(ctx, p.CheckRequest{Urn: probeURN, Inputs: inputs})
		case "diff":
			_, err = provider.Diff(ctx, p.DiffRequest{Urn: probeURN, State: old, OldInputs: old, Inputs: inputs})
		case "create":
			_, err = provider.Create(ctx, p.CreateRequest{Urn: probeURN, Properties: inputs})
		case "delete":
			err = provider.Delete(ctx, p.DeleteRequest{Urn: probeURN, Properties: old, OldInputs: old})
		default:
			panic("no such call: " + call)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func TestAReplacementIsToldByTheOrderOfPulumisCalls(t *testing.T) {
	const (
		rehearsal     = "rehearse new for old"
		lastRehearsal = "rehearse new for old, which goes next"
	)
	for name, c := range map[string]struct {
		calls string
		want  []string
	}{
		"a create":                 {"checkAsNew create", []string{"create new"}},
		"an update":                {"check diff", nil},
		"a destroy":                {"delete", []string{"delete"}},
		"a create after a refresh": {"diff checkAsNew create", []string{"create new"}},
		"create, then delete":      {"check diff checkAsNew create delete", []string{rehearsal, "create new for old", "delete"}},
		"delete, then create":      {"check diff checkAsNew delete create", []string{rehearsal, lastRehearsal, "delete", "create new for old"}},
		"--replace":                {"checkAsNew create delete", []string{"create new", "delete"}},
		"--replace, delete first":  {"checkAsNew delete create", []string{lastRehearsal, "delete", "create new"}},
	} {
		t.Run(name, func(t *testing.T) {
			log := &callLog{}
			require.NoError(t, log.play(t.Context(), c.calls))
			assert.Equal(t, c.want, log.calls)
		})
	}
}

func TestNothingIsDeletedForAReplacementThatWouldFail(t *testing.T) {
	for _, calls := range []string{"check diff checkAsNew delete", "checkAsNew delete"} {
		log := &callLog{refuses: errors.New("no room")}
		err := log.play(t.Context(), calls)
		require.ErrorIs(t, err, log.refuses)
		assert.ErrorContains(t, err, "nothing was deleted")
		assert.NotContains(t, log.calls, "delete")
	}
}
