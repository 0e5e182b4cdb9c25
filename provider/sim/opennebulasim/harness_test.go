package opennebulasim

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// A world is a cloud in virtual time, with calls that fail the test if they go wrong.
type world struct {
	*Cloud
	t *testing.T
}

func inWorld(t *testing.T, opts Options, test func(w world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		c, err := New(opts)
		require.NoError(t, err)
		defer c.Close()
		test(world{c, t})
	})
}

// do makes a call that returns an id.
func (w world) do(method string, params ...any) int {
	w.t.Helper()
	result, err := w.Call("one."+method, params...)
	require.NoError(w.t, err)
	return result.(int)
}

// settled is do, followed by enough time for any step to end.
func (w world) settled(method string, params ...any) int {
	w.t.Helper()
	id := w.do(method, params...)
	time.Sleep(time.Minute)
	return id
}

func (w world) read(method string, params ...any) string {
	w.t.Helper()
	result, err := w.Call("one."+method, params...)
	require.NoError(w.t, err)
	return result.(string)
}

func (w world) refuses(words, method string, params ...any) {
	w.t.Helper()
	_, err := w.Call("one."+method, params...)
	require.ErrorContains(w.t, err, words)
}

func (w world) vm(id int) VM {
	w.t.Helper()
	v, ok := w.VM(id)
	require.True(w.t, ok)
	return v
}

func (w world) image(id int) Image {
	w.t.Helper()
	img, ok := w.Image(id)
	require.True(w.t, ok)
	return img
}

// running starts a VM from the stock template, with extra attributes.
func (w world) running(extra string) int {
	w.t.Helper()
	id := w.settled("template.instantiate", 0, "web", false, extra, false)
	require.Equal(w.t, "RUNNING", w.vm(id).State)
	return id
}

// states returns the states that a VM goes through in the next while.
func (w world) states(id int, while time.Duration) []string {
	var seen []string
	for end := time.Now().Add(while); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		if state := w.vm(id).State; len(seen) == 0 || seen[len(seen)-1] != state {
			seen = append(seen, state)
		}
	}
	return seen
}
