package trail

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/cordon-run/cordon/internal/base/filelock"
)

// holds has the runs and the requests that this process stands behind. An
// accepted run is held twice once it begins.
type holds struct {
	mu     sync.Mutex
	byName map[string]*claim
	// last is the number of the newest claim.
	last int64
	// These are for a server: the name of this process's lease, and what stops renewing it.
	holder string
	stop   func()
}

type claim struct {
	number int64
	count  int
	// settled says that nobody waits to see it released, as its run has an end.
	settled atomic.Bool
	lock    *os.File
}

// A hold ends when its process dies, which marks a run as interrupted and a request as gone.
type hold struct {
	id      string
	name    string
	claim   *claim
	holder  string
	release func()
}

func (t *Trail) holdName(id string) string {
	if t.options.Tenant != defaultTenant {
		return digest([]byte(t.options.Tenant + "\n" + id))
	}
	return filepath.Base("/" + id)
}

func (t *Trail) lockPath(id string) string { return filepath.Join(t.db.dir, "running", t.holdName(id)) }

func (t *Trail) hold(id string) (*hold, error) {
	all, name := &t.db.holds, t.holdName(id)
	all.mu.Lock()
	defer all.mu.Unlock()
	c := all.byName[name]
	if c == nil {
		all.last++
		c = &claim{number: all.last}
		if t.db.dialect != nil {
			t.db.startRenewing()
		} else {
			lock, err := lockFile(t.lockPath(id))
			if err != nil {
				return nil, err
			}
			c.lock = lock
		}
		if all.byName == nil {
			all.byName = map[string]*claim{}
		}
		all.byName[name] = c
	}
	c.count++
	release := sync.OnceFunc(func() { all.release(name, c) })
	return &hold{id: id, name: name, claim: c, holder: all.holder, release: release}, nil
}

func (h *holds) release(name string, c *claim) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c.count--
	if c.count > 0 {
		return
	}
	delete(h.byName, name)
	if c.lock != nil {
		filelock.Remove(c.lock)
	}
}

// accepted reports whether the hold of a run that has begun is its second.
func (h *holds) accepted(begun *hold) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return begun.claim.count > 1
}

// announce makes the hold known together with what it stands behind.
func (h *hold) announce(tx *txn) error {
	if tx.dialect == nil {
		return nil
	}
	tx.watch()
	defer tx.rest()
	return tx.dialect.Hold(tx.ctx, tx.tx, h.name, h.holder, h.claim.number)
}

// held reports whether any process holds id.
func (t *Trail) held(tx *txn, id string) (bool, error) {
	if tx.dialect == nil {
		return filelock.Held(t.lockPath(id)), nil
	}
	tx.watch()
	defer tx.rest()
	return tx.dialect.Held(tx.ctx, tx.tx, t.holdName(id))
}

func lockFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil && !filelock.Try(lock) {
		filelock.Remove(lock)
		return nil, fmt.Errorf("%s cannot be locked", lock.Name())
	}
	return lock, err
}
