package inspect

import (
	"context"
	"errors"
	"net"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/policy/access"
)

var proxyLost = egress.Outcome{Error: "Cordon's proxy has ended"}

// A link is a connection that the proxy has.
type link struct {
	egress.Link
	in  *Inspector
	tls bool

	// alive ends when the proxy has closed it.
	alive   context.Context
	end     context.CancelFunc
	outcome egress.Outcome
	calls   sync.WaitGroup
	// open has the way to end each request that has no status yet.
	open map[uint64]context.CancelCauseFunc
}

// An answered is the cause with which a request's context ends. It is the status that the command got.
type answered int

func (answered) Error() string { return "the request has ended" }

// Carry is [egress.Inspector.Carry].
func (in *Inspector) Carry(ctx context.Context, given egress.Link) (egress.Outcome, bool) {
	spoken := sniff(ctx, given.Inside, given.Outside)
	if spoken == speaksOther && in.mayRelay(ctx, given) {
		return egress.Outcome{}, false
	}
	closeEnds := func() { _, _ = given.Inside.Close(), given.Outside.Close() }
	if spoken == speaksOther || spoken == speaksNothing {
		closeEnds()
		return egress.Outcome{}, true
	}

	l := &link{Link: given, in: in, tls: spoken == speaksTLS, open: map[uint64]context.CancelCauseFunc{}}
	l.alive, l.end = context.WithCancel(context.Background())
	id, registered := in.register(l)
	if !registered {
		closeEnds()
		return proxyLost, true
	}
	m := Message{Op: OpLink, Link: id, To: given.To.String(), TLS: l.tls}
	err := sendWith(in.conn, m, []*net.TCPConn{given.Inside, given.Outside})
	closeEnds()
	if err != nil {
		return egress.Outcome{Error: "Cordon's proxy did not take it: " + err.Error()}, true
	}
	defer context.AfterFunc(ctx, func() { _ = in.conn.Send(Message{Op: OpAbort, Link: id}) })()
	<-l.alive.Done()
	l.calls.Wait()
	return l.outcome, true
}

// mayRelay reports whether a host may be sent what is not HTTP, which never gets a secret.
func (in *Inspector) mayRelay(ctx context.Context, given egress.Link) bool {
	unlimited := func(rules *access.Rules) bool { return !rules.LimitsRequests(given.To) }
	return in.Judge.Permit(ctx, unlimited, cordon.Denial{
		Op:      cordon.OpConnect,
		Target:  given.To.String(),
		Rule:    cordon.RuleNotHTTP,
		Program: given.Program,
	})
}

func (in *Inspector) register(l *link) (id uint64, ok bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.links == nil {
		return 0, false
	}
	in.lastID++
	in.links[in.lastID] = l
	return in.lastID, true
}

// take acts on a message of the proxy, and does not wait.
func (l *link) take(m Message) {
	switch m.Op {
	case OpJudge:
		ctx, cancel := context.WithCancelCause(l.alive)
		l.open[m.Call] = cancel
		l.calls.Go(func() { l.follow(ctx, m.Call, *m.Question) })
	case OpDone:
		if cancel := l.open[m.Call]; cancel != nil {
			cancel(answered(m.Status))
			delete(l.open, m.Call)
		}
	case OpDial:
		l.calls.Go(func() { l.redial(m.Call) })
	case OpStore:
		l.calls.Go(func() { l.store(m) })
	case OpClosed:
		l.outcome = m.Outcome
		l.end()
	}
}

// follow judges a request, and records it once it has its status.
func (l *link) follow(ctx context.Context, call uint64, q Question) {
	verdict, used := l.judge(ctx, q)
	_ = l.in.conn.Send(Message{Op: OpReply, Call: call, Verdict: &verdict}) // listen sees a failure
	entry := cordon.Request{Method: q.Method, Host: l.To.String(), Path: q.Path, Secrets: used}
	if verdict.Status != 0 {
		entry.Status, entry.Refused = verdict.Status, true
	} else {
		<-ctx.Done()
		status, _ := errors.AsType[answered](context.Cause(ctx))
		entry.Status = int(status)
	}
	l.in.note(entry)
}

func (l *link) redial(call uint64) {
	reply := Message{Op: OpReply, Call: call}
	conn, err := l.Redial(l.alive)
	if err == nil {
		err = sendWith(l.in.conn, reply, []*net.TCPConn{conn})
		_ = conn.Close()
	}
	if err != nil {
		reply.Error = err.Error()
		_ = l.in.conn.Send(reply) // listen sees a failure
	}
}
