package lifecycle

import (
	"context"
	"fmt"
)

// Level says how long a message matters to the user.
type Level int

// The levels.
const (
	// LevelStatus is progress, which the next message replaces.
	LevelStatus Level = iota
	// LevelInfo stays in the output of the run.
	LevelInfo
	// LevelWarning stays in the output and asks for attention.
	LevelWarning
)

// A Reporter shows a message to the user. It may be called concurrently.
type Reporter func(level Level, message string)

type reporterKey struct{}

// WithReporter returns a context whose messages go to r.
func WithReporter(ctx context.Context, r Reporter) context.Context {
	return context.WithValue(ctx, reporterKey{}, r)
}

// ReporterOf returns the context's reporter, or nil.
func ReporterOf(ctx context.Context) Reporter {
	r, _ := ctx.Value(reporterKey{}).(Reporter)
	return r
}

// Statusf shows progress.
func Statusf(ctx context.Context, format string, args ...any) {
	report(ctx, LevelStatus, format, args)
}

// Infof leaves a line in the output of the run.
func Infof(ctx context.Context, format string, args ...any) {
	report(ctx, LevelInfo, format, args)
}

// Warnf leaves a warning in the output of the run.
func Warnf(ctx context.Context, format string, args ...any) {
	report(ctx, LevelWarning, format, args)
}

func report(ctx context.Context, level Level, format string, args []any) {
	if r := ReporterOf(ctx); r != nil {
		r(level, fmt.Sprintf(format, args...))
	}
}
