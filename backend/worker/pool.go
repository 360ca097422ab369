package worker

import (
	"context"
	"errors"
	"io"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// maxWorkersTried keeps a request that crashes workers from going round them all.
const maxWorkersTried = 5

// NewPooled returns a backend whose runs go to a pool of workers.
// It is for Cordon's own fleet: no other module can make a pool.
func NewPooled(stateDir string, pool protocol.Pool) *Backend {
	b := New(stateDir, Options{Token: pool.Token})
	b.shared, b.pool = false, &pool
	b.transport = func() (transport, error) { return pooled{&pool}, nil }
	return b
}

type pooled struct{ *protocol.Pool }

func (p pooled) dial(ctx context.Context, hello protocol.Hello) (io.ReadWriteCloser, func(), error) {
	var interpreter string
	if len(hello.Names) > 0 {
		interpreter = hello.Names[0]
	}
	line, err := p.Dial(ctx, interpreter)
	return line, func() {}, err
}

func (pooled) close() {}

// reserve gets a worker ready. In a pool another stands in for one that is lost, as no start has been sent.
func (r *run) reserve(ctx context.Context) error {
	for tried := 1; ; tried++ {
		_ = r.Close()
		err := r.reserveOne(ctx)
		failure, _ := errors.AsType[*cordon.Failure](err)
		if failure == nil || r.backend.pool == nil || tried == maxWorkersTried {
			return err
		}
		lateToGreet := failure.Kind == cordon.FailureLate && r.conversation == nil
		if failure.Kind != cordon.FailureLost && !lateToGreet {
			return err
		}
	}
}

// PoolMember returns the server as a member of a pool. Like [NewPooled], it is for Cordon's own fleet.
func PoolMember(s *Server) (protocol.Member, error) {
	if err := s.openOnce(); err != nil {
		return protocol.Member{}, err
	}
	return protocol.Member{
		Slots: cap(s.host.turns),
		Interpreters: func() (names []string) {
			for _, binding := range s.host.binder.bind(s.host.names, s.host.search) {
				names = append(names, binding.Name)
			}
			return names
		},
		// With no token, the pool's own authentication is all there is.
		Answer: func(ctx context.Context, line io.ReadWriteCloser) { s.admit(ctx, line, s.Token == "", func() {}) },
	}, nil
}
