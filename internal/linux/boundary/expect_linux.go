package boundary

import (
	"sync"
	"time"

	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// expected has the init process of a run whose caller is still loading its policy.
type expected struct {
	mu      sync.Mutex
	sandbox *initproc.Sandbox
}

// Expect starts the init process of the next run. It is dropped before its mounts can be far out of date.
func (l *Lasting) Expect() {
	const lifetime = 500 * time.Millisecond
	l.next.mu.Lock()
	defer l.next.mu.Unlock()
	if l.next.sandbox != nil {
		return
	}
	sandbox, err := l.spawnAnew()
	if err != nil {
		return // the run tries again, and says why
	}
	l.next.sandbox = sandbox
	time.AfterFunc(lifetime, func() {
		l.next.mu.Lock()
		defer l.next.mu.Unlock()
		if l.next.sandbox == sandbox {
			l.next.sandbox = nil
			_ = sandbox.Close() // nothing ran
		}
	})
}

func (l *Lasting) spawn() (*initproc.Sandbox, error) {
	l.next.mu.Lock()
	defer l.next.mu.Unlock()
	sandbox := l.next.sandbox
	l.next.sandbox = nil
	if sandbox != nil {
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
