package trail

import (
	"database/sql"
	"errors"
	"io/fs"
	"os"

	"github.com/cordon-run/cordon/internal/base/filelock"
)

// A person can delete, move or replace the state directory while a process has its database open.
// SQLite would go on writing to files that no longer have a name, and report success.

// openFiles identifies the files that a pool was opened on.
type openFiles struct{ database, log fs.FileInfo }

func (d *database) identify() (files openFiles) {
	files.database, _ = os.Stat(d.file())
	files.log, _ = os.Stat(d.file() + "-wal")
	return files
}

func sameFile(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b)
}

// displaced reports whether the open pool's files have lost their names. It is called with d.mu held.
func (d *database) displaced() bool {
	if d.dialect != nil {
		return false
	}
	now := d.identify()
	return now.database == nil || !sameFile(now.database, d.files.database) || !sameFile(now.log, d.files.log)
}

// stillInPlace reports whether what was committed through a pool can be found again.
func (d *database) stillInPlace(pool *sql.DB) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pool == pool && !d.displaced()
}

// relock gives each hold a lock file again, so that other processes see its run or request as live.
func (h *holds) relock() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.byName {
		path := c.lock.Name()
		if filelock.Held(path) {
			continue
		}
		_ = os.Remove(path) // a restored backup may have a copy
		if lock, err := lockFile(path); err == nil {
			_ = c.lock.Close()
			c.lock = lock
		}
	}
}

// create makes the database's file if it is missing, as SQLite would make it readable by everyone.
func (d *database) create() error {
	if _, err := os.Lstat(d.file()); !errors.Is(err, fs.ErrNotExist) {
		return nil // opening it reports any other trouble
	}
	if err := os.MkdirAll(d.dir, 0o700); err != nil {
		return err
	}
	if err := d.setAsideLog(); err != nil {
		return err
	}
	file, err := os.OpenFile(d.file(), os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil {
		return file.Close()
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// setAsideLog deals with a write-ahead log whose database was deleted or moved away alone. SQLite would
// delete it with the newest records, and share its index with a process that still has the old database open.
func (d *database) setAsideLog() error {
	log := d.file() + "-wal"
	if _, err := os.Lstat(log); err != nil {
		return nil
	}
	lock, err := filelock.OpenDir(d.dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := filelock.Wait(lock); err != nil {
		return err
	}
	// In this order, as another process makes the database as soon as it finds no log.
	_, logErr := os.Lstat(log)
	if _, err := os.Lstat(d.file()); err == nil || logErr != nil {
		return nil
	}
	_ = os.Remove(d.file() + "-shm") // there may be none
	return os.Rename(log, log+"."+NewID())
}
