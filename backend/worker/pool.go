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

func init() {
	protocol.NewPooled = newPooled
	protocol.MemberOf = func(server any) (protocol.Member, error) { return server.(*Server).member() }
}

func newPooled(stateDir string, pool protocol.Pool) cordon.Backend {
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

// engage gets a worker ready. In a pool another stands in for one that is lost, as no start has been sent.
func (r *run) engage(ctx context.Context) error {
	for tried := 1; ; tried++ {
		_ = r.Close()
		err := r.engageOne(ctx)
		failure, _ := errors.AsType[*cordon.Failure](err)
		if failure == nil || r.backend.pool == nil || tried == maxWorkersTried {
			return err
		}
		if greeted := r.talk != nil; failure.Kind != cordon.FailureLost && (greeted || failure.Kind != cordon.FailureLate) {
			return err
		}
	}
}

func (s *Server) member() (protocol.Member, error) {
	if s.once.Do(func() { s.host, s.err = s.open() }); s.err != nil {
		return protocol.Member{}, s.err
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
