package worker

import (
	"context"
	"errors"
	"net"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// A run is the requester's side of one command.
type run struct {
	*conversation
	backend *Backend
	cmd     cordon.Command
	policy  cordon.Policy
	rules   *access.Rules
	// ceiling is the policy's, resolved before the command could change anything.
	ceiling cordon.Grant
	hello   protocol.Hello
	request protocol.Request
	// folders is nil if the worker shares this host's files.
	folders []filetree.Folder

	// These are set once the worker is ready.
	digests protocol.Digests
	limits  cordon.Limits
	back    filetree.Moves
}

func (r *run) Close() error {
	if r.conversation != nil {
		r.conn.Close()
	}
	return nil
}

func (r *run) Run(ctx context.Context) (*cordon.Result, error) {
	switch {
	case r.conversation == nil || r.started:
		return nil, errors.New("a prepared command runs only once")
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case r.conn.Err() == nil:
	case r.backend.pool == nil || errors.Is(r.conn.Err(), net.ErrClosed):
		return nil, r.broken()
	default:
		if err := r.interruptibly(ctx, r.reserve); err != nil {
			return nil, err
		}
	}
	defer r.Close()
	r.started = true
	l := &execution{run: r, ctx: ctx, orders: make(chan func(), 64), signals: r.cmd.Signals, canceled: ctx.Done()}
	l.output = openOutput(r.conn, r.cmd, r.limits)
	defer l.output.abandon()
	in := openInput(r.conn, r.cmd)
	go l.sendOrders()
	l.orders <- func() {
		l.output.allow(protocol.Window)
		_ = r.conn.Send(protocol.Message{Start: true}) // await sees a failure
		in.start()
	}

	outcome, err := l.await()
	if err == nil {
		in.stop(outcome.Taken)
		err = l.judge(outcome)
	}
	if err != nil {
		_ = r.Close()
		in.stop(-1)
		l.drain(true) // what it printed may say why
		return nil, err
	}
	result := &outcome.Result
	if r.folders != nil {
		if err := l.bringBack(result); err != nil {
			return nil, err
		}
	}
	if result.Status == cordon.StatusCanceled {
		return result, ctx.Err()
	}
	return result, nil
}

// judge is the checks after the run, and makes the result the requester's.
func (l *execution) judge(outcome *protocol.Outcome) error {
	result := &outcome.Result
	if err := l.compare(outcome.Digests); err != nil {
		return err
	}
	if err := l.checkResult(result, l.ctx.Err() != nil); err != nil {
		return err
	}
	l.drain(l.ending && result.Status != cordon.StatusExited)
	if !l.output.finish(result) {
		return l.overflowed()
	}
	return nil
}
