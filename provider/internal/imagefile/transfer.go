package imagefile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/pulumivirt/pulumi-virt/provider/internal/input"
	"github.com/pulumivirt/pulumi-virt/provider/internal/lifecycle"
)

const (
	// stallLimit is how long a transfer may go without moving a byte, or without an answer after the last.
	stallLimit = 2 * time.Minute
	showEvery  = 2 * time.Second
)

// A Transfer watches bytes move. It shows their progress, which lets them
// outlast a default deadline, and ends its context when they stop.
type Transfer struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	what   string

	mu           sync.Mutex
	stall        *time.Timer
	moved, total int64
	shown        time.Time
}

// Watch starts a transfer. What completes a status such as "uploading a.iso: 1G of 2G".
func Watch(ctx context.Context, what string) (context.Context, *Transfer) {
	t := &Transfer{what: what, shown: time.Now()}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	t.stall = time.AfterFunc(stallLimit, func() {
		t.cancel(fmt.Errorf("%s: nothing has moved for %s, at %s. Check the connection", what, stallLimit, t.position()))
	})
	return t.ctx, t
}

// Stop ends the transfer and its context.
func (t *Transfer) Stop() {
	t.cancel(nil)
	t.stall.Stop()
}

// Reader counts what is read from r. The total is negative if unknown.
func (t *Transfer) Reader(r io.Reader, total int64) io.Reader {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.moved, t.total = 0, total
	return meter{r, t}
}

func (t *Transfer) position() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.total <= 0 {
		return input.Size(t.moved).Rounded()
	}
	return fmt.Sprintf("%s of %s", input.Size(t.moved).Rounded(), input.Size(t.total).Rounded())
}

// advance notes a sign of life, and n more bytes.
func (t *Transfer) advance(n int) error {
	if t.ctx.Err() != nil {
		return lifecycle.Ended(t.ctx)
	}
	t.mu.Lock()
	t.moved += int64(n)
	t.stall.Reset(stallLimit)
	show := time.Since(t.shown) >= showEvery
	if show {
		t.shown = time.Now()
	}
	t.mu.Unlock()
	if show {
		lifecycle.Progress(t.ctx)
		lifecycle.Statusf(t.ctx, "%s: %s", t.what, t.position())
	}
	return nil
}

type meter struct {
	source   io.Reader
	transfer *Transfer
}

func (m meter) Read(p []byte) (int, error) {
	n, err := m.source.Read(p)
	if ended := m.transfer.advance(n); ended != nil {
		err = ended
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = readError{err}
	}
	return n, err
}

// readError is a failure to get a file's bytes, as opposed to a fault in them.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }
