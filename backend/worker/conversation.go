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

// A conversation is the requester's side of one connection. It gives each failure its type.
type conversation struct {
	conn   *protocol.Conn
	giveUp func()
	// started is set before the start is sent.
	started bool
}

func (t *conversation) fail(kind cordon.FailureKind, format string, args ...any) error {
	if kind == cordon.FailureLate {
		t.giveUp()
	}
	return &cordon.Failure{Kind: kind, Message: fmt.Sprintf(format, args...), MayHaveRun: t.started}
}

// broken is the failure for a conversation that has ended too soon.
func (t *conversation) broken() error {
	switch err := t.conn.Err(); {
	case errors.Is(err, protocol.ErrGarbled):
		return t.fail(cordon.FailureGarbled, "the worker's answer is garbled: %v", err)
	case errors.Is(err, protocol.ErrSilent):
		return t.fail(cordon.FailureLate, "the worker has gone silent")
	}
	return t.fail(cordon.FailureLost, "the worker crashed or hung up")
}

func (t *conversation) outOfTurn() error {
	return t.fail(cordon.FailureGarbled, "the worker answered out of turn")
}

var workerGates = []cordon.Gate{cordon.GateInterpreter, cordon.GateArguments, cordon.GatePolicy}

// failed believes a refusal only before the start, as it says that nothing ran.
func (t *conversation) failed(f *protocol.Failed) error {
	switch r := f.Refusal; {
	case r == nil:
		return t.fail(cordon.FailureLost, "the worker failed: %s", clip(f.Reason))
	case t.started || !slices.Contains(workerGates, r.Gate):
		return t.outOfTurn()
	default:
		return r.Gate.Refuse(clip(r.Hint), "%s", clip(r.Message))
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
func (t *conversation) next() (protocol.Message, error) {
	m, open := <-t.conn.Messages
	switch {
	case !open:
		return m, t.broken()
	case m.Failed != nil:
		return m, t.failed(m.Failed)
	}
	return m, nil
}

func (t *conversation) ask(m protocol.Message) (protocol.Message, error) {
	// After any other failure to send, the answer or the lack of one says why.
	if err := t.conn.Send(m); errors.Is(err, protocol.ErrTooLong) {
		return protocol.Message{}, cordon.GatePolicy.Refuse("put large folders that the command does not need under `hide`",
			"the list of the workspace is longer than 32 MiB")
	}
	return t.next()
}

// within hangs up on a step that takes too long or is no longer wanted.
func (t *conversation) within(ctx context.Context, most time.Duration, step func() error) error {
	limited, cancel := context.WithTimeout(ctx, most)
	defer cancel()
	stop := context.AfterFunc(limited, t.conn.Close)
	err := step()
	inTime := stop()
	switch {
	case inTime:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return t.fail(cordon.FailureLate, "the worker gave no answer in %v", most)
}
