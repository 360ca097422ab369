package worker

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

func asksToEnd(signal os.Signal) bool {
	return slices.Contains([]string{"SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"}, signalName(signal))
}

// An execution follows a command from its start to its answer, on the requester's own clock.
type execution struct {
	*run
	ctx    context.Context
	output *output
	// orders are sent from elsewhere, so that a worker that does not read cannot stop the clock.
	orders   chan func()
	signals  <-chan os.Signal
	canceled <-chan struct{}
	// ending is set once the command must end, and late fires when the answer is overdue.
	ending bool
	late   <-chan time.Time
}

func (l *execution) sendOrders() {
	for {
		select {
		case order := <-l.orders:
			order()
		case <-l.conn.Context().Done():
			return
		}
	}
}

func (l *execution) order(do func()) {
	select {
	case l.orders <- do:
	default: // it has stopped reading, and will be late
	}
}

func (l *execution) send(m protocol.Message) { l.order(func() { _ = l.conn.Send(m) }) }

// end gives the command its grace, and its output as much again.
func (l *execution) end() {
	if !l.ending {
		l.ending = true
		l.late = time.After(2*l.limits.Grace + l.backend.waits.answer)
		// Room for all that is left in its pipes, so that a slow reader here cannot make the worker late.
		l.order(func() { l.output.allow(2 << 20) })
	}
}

func (l *execution) signal(signal os.Signal, open bool) {
	if !open {
		l.signals = nil
		return
	}
	if name := signalName(signal); name != "" {
		l.send(protocol.Message{Signal: name})
	}
	if asksToEnd(signal) {
		l.end()
	}
}

func (l *execution) await() (*protocol.Outcome, error) {
	var timeout <-chan time.Time
	if l.limits.Timeout > 0 {
		timeout = time.After(l.limits.Timeout)
	}
	for {
		select {
		case m, open := <-l.conn.Messages:
			return l.heard(m, open)
		case <-l.output.Overflow:
			return nil, l.overflowed()
		case signal, open := <-l.signals:
			l.signal(signal, open)
		case <-l.canceled:
			l.canceled = nil
			l.send(protocol.Message{Cancel: true})
			l.end()
		case <-timeout:
			l.end()
		case <-l.late:
			return nil, l.fail(cordon.FailureLate, "the worker gave no answer after the command had to end")
		}
	}
}

func (l *execution) heard(m protocol.Message, open bool) (*protocol.Outcome, error) {
	switch {
	case !open:
		return nil, l.broken()
	case m.Failed != nil && l.confirmsCancel(m.Failed):
		return nil, l.ctx.Err()
	case m.Failed != nil:
		return nil, l.failed(m.Failed)
	case m.Outcome == nil || !l.output.ended():
		return nil, l.outOfTurn()
	}
	return m.Outcome, nil
}

// confirmsCancel reports whether the worker failed only because it was told to cancel.
func (l *execution) confirmsCancel(f *protocol.Failed) bool {
	return l.canceled == nil && l.ctx.Err() != nil && f.Reason == protocol.ReasonCanceled
}

func (l *execution) overflowed() error {
	return l.fail(cordon.FailureOverLimit,
		"the worker sent more output than the limit of %d bytes", l.limits.MaxTotalOutput)
}

// drain waits for a slow reader of the output, but not for ever once the run has been told to end.
func (l *execution) drain(hurried bool) {
	var grace <-chan time.Time
	for {
		if hurried && grace == nil {
			grace = time.After(l.limits.Grace)
		}
		select {
		case <-l.output.drained:
			return
		case <-grace:
			return
		case <-l.canceled:
			l.canceled, hurried = nil, true
		case signal, open := <-l.signals:
			hurried = hurried || asksToEnd(signal)
			if !open {
				l.signals = nil
			}
		}
	}
}
