package compat

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	pt "github.com/pulumivirt/pulumi-virt/provider/internal/providertest"
	"github.com/pulumivirt/pulumi-virt/provider/internal/referee"
)

// recording is a story as one release played it.
type recording struct {
	story
	release string
	played  []recordedStep
}

func (r recording) operation() recordedStep { return r.played[len(r.played)-1] }

// eachRecording runs a test on each recording of each release, of those that were interrupted or of the others.
func eachRecording(t *testing.T, interrupted bool, test func(*testing.T, recording)) {
	paths, err := filepath.Glob(filepath.Join(releasedDir, "*", "*.yaml"))
	require.NoError(t, err)
	all := stories()
	require.GreaterOrEqual(t, len(paths), len(all))
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		require.Contains(t, all, name)
		r := recording{story: all[name], release: filepath.Base(filepath.Dir(path))}
		if (r.interruptAt > 0) != interrupted {
			continue
		}
		t.Run(r.release+"/"+name, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, yaml.Unmarshal(text, &r.played))
			require.Len(t, r.played, len(r.steps))
			test(t, r)
		})
	}
}

// upgrade is a server and a stack as a release left them, in the hands of today's provider.
type upgrade struct {
	recording
	t      *testing.T
	server server
	stack  *pt.Stack
	writes atomic.Int64
	// startsBefore counts the starts before the operation.
	startsBefore int
	// translation puts this server's generated values in place of the recorded ones.
	translation *strings.Replacer
	// judged holds each resource as the referee knew it in the release's runs.
	judged map[string]*referee.Resource
}

// newUpgrade replays the steps before the operation.
func newUpgrade(t *testing.T, r recording) *upgrade {
	u := &upgrade{recording: r, t: t, server: r.server(t), translation: strings.NewReplacer(), judged: map[string]*referee.Resource{}}
	u.stack = u.server.newStack(func(w write) {
		if !w.ByServer {
			u.writes.Add(1)
		}
	})
	for i := range len(r.steps) - 1 {
		u.replay(i, r.played[i].Writes)
		u.load(i)
	}
	u.server.fill()
	u.startsBefore = u.server.starts()
	return u
}

// replay sends writes of a step. Each waits for the task of the one before, and the last one's task runs on.
func (u *upgrade) replay(i int, writes []write) {
	ctx := u.asRelease(i)
	for _, w := range writes {
		time.Sleep(calm)
		u.translate(i)
		w.Call = u.translation.Replace(w.Call)
		w.Params = slices.Clone(w.Params)
		for j, param := range w.Params {
			if text, ok := param.(string); ok {
				w.Params[j] = u.translation.Replace(text)
			}
		}
		u.server.replay(ctx, w)
	}
	u.writes.Store(0)
}

// asRelease tells the referee which resource a write was for, so that it knows whose things are whose.
func (u *upgrade) asRelease(i int) context.Context {
	step, verb := u.steps[i], referee.Update
	if u.judged[step.name] == nil {
		token := step.resource.Type
		verb = referee.Create
		u.judged[step.name] = &referee.Resource{
			Type: token[strings.LastIndex(token, ":")+1:], URN: fmt.Sprintf("urn:pulumi:test::project::%s::%s", token, step.name),
		}
	}
	operation := &referee.Operation{
		Verb: verb, Name: step.name, Resource: u.judged[step.name], Inputs: step.resource.Inputs,
		Neighbours: func() []*referee.Resource { return nil },
		Report:     func(string) {}, // The release is not under test, and had no gate.
	}
	return referee.With(u.t.Context(), &referee.Actor{Operation: operation})
}

// load stores what the release stored after a step.
func (u *upgrade) load(i int) {
	time.Sleep(calm)
	played := u.played[i]
	require.Empty(u.t, u.translate(i), "values that the release's server had generated")
	u.stack.Load(u.steps[i].name, pt.Stored{
		Resource: u.steps[i].resource, ID: u.translation.Replace(played.ID), Failed: played.Failed,
		Checked: fromYAML(played.Inputs, u.translation).AsMap(), Outputs: fromYAML(played.Outputs, u.translation).AsMap(),
	}.MadeAs(u.judged[u.steps[i].name]))
}

// translate pairs the values that the release's server had generated after a step with this server's.
func (u *upgrade) translate(i int) (missing []string) {
	generated := u.server.generated()
	var pairs []string
	for name, recorded := range u.played[i].Generated {
		if value, ok := generated[name]; ok {
			pairs = append(pairs, recorded, value)
		} else {
			missing = append(missing, name)
		}
	}
	u.translation = strings.NewReplacer(pairs...)
	return missing
}

// finish runs `up`, and holds the result to the story. A destroy must then leave nothing.
func (u *upgrade) finish() {
	p, identities := u.programAfter(len(u.steps)), u.server.identities()
	u.stack.MustUp(p)
	time.Sleep(calm)
	assert.ElementsMatch(u.t, u.want, u.server.picture())
	assert.Subset(u.t, u.server.identities(), identities, "every VM is the one that the release made")
	assert.Equal(u.t, u.starts, u.server.starts()-u.startsBefore, "starts")
	u.stack.RequireSettled(p)
	require.NoError(u.t, u.stack.Destroy().Err())
	time.Sleep(calm)
	assert.Empty(u.t, u.server.picture())
}

func TestAnUpgradeShowsNoDiffAndWritesNothing(t *testing.T) {
	t.Parallel()
	eachRecording(t, false, func(t *testing.T, r recording) {
		synctest.Test(t, func(t *testing.T) {
			u, last := newUpgrade(t, r), len(r.steps)-1
			u.replay(last, r.operation().Writes)
			u.load(last)
			p := r.programAfter(len(r.steps))
			up := u.stack.MustUp(p)
			assert.Empty(t, up.Ops)
			assert.Empty(t, up.Messages)
			u.stack.RequireSettled(p)
			assert.Zero(t, u.writes.Load(), "writes")
			u.finish()
		})
	})
}

func TestWhatAReleaseLeftAfterCtrlCIsFinished(t *testing.T) {
	t.Parallel()
	eachRecording(t, true, func(t *testing.T, r recording) {
		require.True(t, r.operation().Failed, "the release stored partial state")
		synctest.Test(t, func(t *testing.T) {
			u, last := newUpgrade(t, r), len(r.steps)-1
			u.replay(last, r.operation().Writes)
			u.load(last)
			u.finish()
		})
	})
}

// A killed run stores nothing. So it leaves the state of the step before, and the first writes of its own.
func TestWhatAKilledReleaseLeftIsFinished(t *testing.T) {
	t.Parallel()
	eachRecording(t, false, func(t *testing.T, r recording) {
		last, writes := len(r.steps)-1, r.operation().Writes
		// A kill after a create's last write leaves a twin, which no release adopts. After a rebuild's, nothing tells that it was done.
		if _, updates := r.programAfter(last)[r.steps[last].name]; !updates || r.rebuilds {
			writes = writes[:len(writes)-1]
		}
		for i, w := range writes {
			if w.ByServer {
				continue
			}
			for when, pause := range map[string]time.Duration{"at once": 0, "later": calm} {
				t.Run(fmt.Sprintf("write %d %s", i+1, when), func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						t.Logf("killed after %s", w.Call)
						u := newUpgrade(t, r)
						u.replay(last, writes[:i+1])
						time.Sleep(pause)
						u.finish()
					})
				})
			}
		}
	})
}
