package trail

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/cordon-run/cordon/internal/filelock"
)

// holds has the runs and the requests that this process stands behind. An
// accepted run is held twice once it begins.
type holds struct {
	mu     sync.Mutex
	byName map[string]*claim
}

type claim struct {
	count int
	lock  *os.File
}

// A hold ends when its process dies, which marks a run as interrupted and a request as gone.
type hold struct {
	id      string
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
		lock, err := lockFile(t.lockPath(id))
		if err != nil {
			return nil, err
		}
		if all.byName == nil {
			all.byName = map[string]*claim{}
		}
		c = &claim{lock: lock}
		all.byName[name] = c
	}
	c.count++
	return &hold{id: id, release: sync.OnceFunc(func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		if c.count--; c.count == 0 {
			delete(all.byName, name)
			filelock.Remove(c.lock)
		}
	})}, nil
}

// announce makes the hold known together with what it stands behind.
func (*hold) announce(*txn) error { return nil }

// held reports whether any process holds id.
func (t *Trail) held(_ *txn, id string) (bool, error) { return filelock.Held(t.lockPath(id)), nil }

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
