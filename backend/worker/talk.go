package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

var errClosed = &cordon.Refusal{Gate: cordon.GateEnabled, Message: "the worker backend has been closed", Hint: "make a new one"}

func refuse(gate cordon.Gate, hint, format string, args ...any) error {
	return &cordon.Refusal{Gate: gate, Message: fmt.Sprintf(format, args...), Hint: hint}
}

// A talk is the requester's side of a conversation. It gives each failure its type.
type talk struct {
	conn   *protocol.Conn
	giveUp func()
	// started is set before the start is sent.
	started bool
}

func (t *talk) fail(kind cordon.FailureKind, format string, args ...any) error {
	if kind == cordon.FailureLate {
		t.giveUp()
	}
	return &cordon.Failure{Kind: kind, Message: fmt.Sprintf(format, args...), MayHaveRun: t.started}
}

// broken is the failure for a conversation that has ended too soon.
func (t *talk) broken() error {
	switch err := t.conn.Err(); {
	case errors.Is(err, protocol.ErrGarbled):
		return t.fail(cordon.FailureGarbled, "the worker's answer is garbled: %v", err)
	case errors.Is(err, protocol.ErrSilent):
		return t.fail(cordon.FailureLate, "the worker has gone silent")
	}
	return t.fail(cordon.FailureLost, "the worker crashed or hung up")
}

func (t *talk) outOfTurn() error {
	return t.fail(cordon.FailureGarbled, "the worker answered out of turn")
}

var workerGates = []cordon.Gate{cordon.GateInterpreter, cordon.GateArguments, cordon.GatePolicy}

// failed believes a refusal only before the start, as it says that nothing ran.
func (t *talk) failed(f *protocol.Failed) error {
	switch r := f.Refusal; {
	case r == nil:
		return t.fail(cordon.FailureLost, "the worker failed: %s", clip(f.Reason))
	case t.started || !slices.Contains(workerGates, r.Gate):
		return t.outOfTurn()
	default:
		return &cordon.Refusal{Gate: r.Gate, Message: clip(r.Message), Hint: clip(r.Hint)}
	}
}

// clip makes the worker's words fit for a terminal.
func clip(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return '?'
	}, text[:min(len(text), 2000)])
}

// next waits for a message. Call it inside within.
func (t *talk) next() (protocol.Message, error) {
	m, open := <-t.conn.Messages
	switch {
	case !open:
		return m, t.broken()
	case m.Failed != nil:
		return m, t.failed(m.Failed)
	}
	return m, nil
}

func (t *talk) ask(m protocol.Message) (protocol.Message, error) {
	// After any other failure to send, the answer or the lack of one says why.
	if err := t.conn.Send(m); errors.Is(err, protocol.ErrTooLong) {
		return protocol.Message{}, refuse(cordon.GatePolicy, "put large folders that the command does not need under `hide`", "the list of the workspace is longer than 32 MiB")
	}
	return t.next()
}

// within hangs up on a step that takes too long or is no longer wanted.
func (t *talk) within(ctx context.Context, most time.Duration, step func() error) error {
	limited, cancel := context.WithTimeout(ctx, most)
	defer cancel()
	stop := context.AfterFunc(limited, t.conn.Close)
	switch err := step(); {
	case stop():
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return t.fail(cordon.FailureLate, "the worker gave no answer in %v", most)
}
