package boundary

import (
	"sync"
	"time"

	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// expected has the init process of a run that is about to come.
type expected struct {
	mu     sync.Mutex
	ahead  *initproc.Ahead
	expiry *time.Timer
}

// Expect starts the init process of the next run. An idle sandbox does not keep it.
func (l *Lasting) Expect() {
	const lifetime = 3 * time.Second
	l.next.mu.Lock()
	defer l.next.mu.Unlock()
	if l.next.ahead != nil {
		l.next.expiry.Reset(lifetime)
		return
	}
	ahead, err := initproc.StartAhead(l.spawnAnew)
	if err != nil {
		return // the run tries again, and says why
	}
	l.next.ahead = ahead
	l.next.expiry = time.AfterFunc(lifetime, func() {
		if sandbox := l.next.take(); sandbox != nil {
			_ = sandbox.Close() // nothing ran
		}
	})
}

// take returns nil unless there is one that is as good as new.
func (e *expected) take() *initproc.Sandbox {
	e.mu.Lock()
	defer e.mu.Unlock()
	ahead := e.ahead
	if ahead == nil {
		return nil
	}
	e.ahead = nil
	e.expiry.Stop()
	return ahead.Take()
}

func (l *Lasting) spawn() (*initproc.Sandbox, error) {
	if sandbox := l.next.take(); sandbox != nil {
		return sandbox, nil
	}
	return l.spawnAnew()
}

func (l *Lasting) spawnAnew() (*initproc.Sandbox, error) {
	if l.Namespaces == nil {
		return initproc.SpawnWithoutNamespaces()
	}
	return l.Namespaces.Spawn()
}
