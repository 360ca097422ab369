package worker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// A host is what a worker keeps from one request to the next.
type host struct {
	backend cordon.Backend
	binder  binder
	// isChild is set in a child process, which shares the requester's files and needs none of the rest.
	isChild bool

	state   string
	ceiling ceiling
	names   []string
	search  string
	cache   *cache
	turns   chan struct{}
}

// A session is the worker's side of a conversation.
type session struct {
	*host
	conn *protocol.Conn
	// wanted has the names to bind, where to look, and for whom.
	wanted  protocol.Hello
	staging *staging
	signals chan os.Signal
	taken   counter
}

type counter struct{ atomic.Int64 }

func (c *counter) Write(data []byte) (int, error) {
	c.Add(int64(len(data)))
	return len(data), nil
}

// converse serves one requester. If that vanishes, its run ends.
func (h *host) converse(ctx context.Context, conn *protocol.Conn, admits func(token string) bool) {
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	s := &session{host: h, conn: conn, signals: make(chan os.Signal, 64)}
	err := s.greet(admits)
	if err == nil {
		request := (<-conn.Messages).Request
		if request != nil {
			err = s.serve(conn.Context(), request)
		}
	}
	if err != nil {
		_ = conn.Send(protocol.Message{Failed: failedWith(err)}) // there is nobody else to tell
	}
	// Closing first could reset the line, and lose what the requester has not read.
	for range conn.Messages {
		if err != nil {
			return
		}
	}
}

func (s *session) greet(admits func(token string) bool) error {
	hello := (<-s.conn.Messages).Hello
	switch {
	case hello == nil || !admits(hello.Token):
		return errors.New("the token is wrong or missing")
	case hello.Version != protocol.Version:
		return fmt.Errorf("it speaks version %d of the protocol, and not %d", protocol.Version, hello.Version)
	case s.isChild:
		s.wanted = *hello
	default:
		s.wanted = protocol.Hello{Names: s.names, Search: s.search, Tenant: hello.Tenant}
	}
	s.conn.Trust()
	return s.conn.Send(protocol.Message{Welcome: &protocol.Welcome{Bindings: s.bindings()}})
}

func (s *session) bindings() []protocol.Binding {
	return s.binder.bind(s.wanted.Names, s.wanted.Search)
}

func (s *session) serve(ctx context.Context, request *protocol.Request) error {
	ready, files := &protocol.Ready{}, request.Folders
	if s.isChild {
		files = scriptsIn(request)
	} else {
		s.staging = &staging{request: request}
		defer s.staging.close()
		if err := s.stage(ctx); err != nil {
			return err
		}
		ready.Places = s.staging.places
	}
	p := planFor(request, ready.Places)
	ready.Digests = p.digests(files, s.bindings())
	if s.staging != nil {
		p = s.narrow(p)
	}
	ready.Limits = access.WithDefaults(p.policy.Limits)
	prepared, err := s.prepare(ctx, p, request)
	if err != nil {
		return s.staging.reword(err)
	}
	defer prepared.Close()
	if err := s.conn.Send(protocol.Message{Ready: ready}); err != nil {
		return err
	}
	next := <-s.conn.Messages
	if !next.Start {
		return nil
	}
	outcome, err := s.run(ctx, prepared, ready.Digests, p.input)
	if err != nil {
		return err
	}
	if s.staging == nil {
		return s.conn.Send(protocol.Message{Outcome: outcome})
	}
	outcome.Result.Elevation = keepOf(outcome.Result.Elevation, func(op cordon.Op, entry string) bool {
		return s.ceiling.wouldAdmit(p.policy.Workspace, op, entry)
	})
	if err := s.conn.Send(protocol.Message{Outcome: outcome}); err != nil {
		return err
	}
	return s.staging.sendChanges(ctx, s.conn)
}

func (s *session) prepare(ctx context.Context, p plan, request *protocol.Request) (cordon.Prepared, error) {
	cmd := p.command
	cmd.Stdout, cmd.Stderr, cmd.Signals = s.conn.Writer(protocol.Stdout), s.conn.Writer(protocol.Stderr), s.signals
	if p.merged {
		cmd.Stderr = cmd.Stdout
	}
	if p.input {
		cmd.Stdin, cmd.InputCopy = s.conn.Reader(protocol.Stdin), &s.taken
	}
	p.policy.Limits.MaxOutput = 1 // the requester keeps its own
	if s.isChild {
		p.policy.Host = &cordon.Host{Env: request.Environ, Umask: request.Umask}
		cmd.Saving = request.Saving
	} else {
		p.policy = access.WithoutLogins(p.policy)
	}
	return s.backend.Prepare(ctx, cmd, p.policy)
}

func (s *session) run(
	ctx context.Context, prepared cordon.Prepared, digests protocol.Digests, input bool,
) (*protocol.Outcome, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go s.listen(cancel)
	stdin := s.conn.Reader(protocol.Stdin)
	if input {
		stdin.Allow(protocol.Window)
	}
	result, err := prepared.Run(ctx)
	_ = prepared.Close() // before the files are read; what it leaves is swept later
	_ = stdin.Close()
	_ = s.conn.Writer(protocol.Stdout).Close()
	_ = s.conn.Writer(protocol.Stderr).Close()
	if result == nil {
		// Not as a refusal, which would say that nothing ran.
		return nil, fmt.Errorf("%v", err) //nolint:errorlint // as above
	}
	result.Stdout, result.Stderr, result.Truncated, result.Checksum = "", "", false, ""
	result.SetAside = result.SetAside[:min(len(result.SetAside), maxListed)]
	digests.Bindings = bindingsDigest(s.bindings())
	return &protocol.Outcome{Digests: digests, Result: *result, Taken: s.taken.Load()}, nil
}

func (s *session) listen(cancel func()) {
	for m := range s.conn.Messages {
		if m.Cancel {
			cancel()
		} else if signal := signalNamed(m.Signal); signal != nil && len(s.signals) < cap(s.signals) {
			s.signals <- signal
		}
	}
}

// failedWith puts an error in the protocol's terms.
func failedWith(err error) *protocol.Failed {
	failed := &protocol.Failed{Reason: err.Error()}
	failed.Refusal, _ = errors.AsType[*cordon.Refusal](err)
	if errors.Is(err, context.Canceled) {
		failed.Reason = protocol.ReasonCanceled
	}
	return failed
}
