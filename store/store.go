// Package store keeps the audit trail, the elevations on offer and the trusted
// policy files, in an SQLite file that many processes can share.
//
// It stores what it is given. Package runner takes the secrets out first.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/cordon-run/cordon/internal/paths"
)

// DefaultDir returns the folder for Cordon's state: $CORDON_HOME, or else
// cordon in the user's state folder.
func DefaultDir() string {
	if dir := os.Getenv("CORDON_HOME"); dir != "" {
		return paths.Canonical(dir)
	}
	return paths.UsualStateDir()
}

// Options adjusts a store. A zero field takes the default given for it.
type Options struct {
	// Tenant selects whose records are read and written. Each tenant has a chain
	// of its own. Default: "local".
	Tenant string
	// OutputPerStream is how many bytes of a run's stream are kept, head and
	// tail. Default: 64 KiB. A negative number keeps none.
	OutputPerStream int64
	// OutputTotal is how many bytes of output are kept in all, the newest.
	// Default: 256 MiB.
	OutputTotal int64
}

// A Store is one tenant's view of a state folder. It is safe for concurrent use.
type Store struct {
	dir     string
	options Options

	mu sync.Mutex
	db *sql.DB
}

// New returns the store in dir. The folder and the database are opened, and if
// need be made, on first use.
func New(dir string, options Options) *Store {
	if options.Tenant == "" {
		options.Tenant = "local"
	}
	if options.OutputPerStream == 0 {
		options.OutputPerStream = 64 << 10
	}
	if options.OutputTotal <= 0 {
		options.OutputTotal = 256 << 20
	}
	return &Store{dir: paths.Canonical(dir), options: options}
}

// Dir returns the state folder.
func (s *Store) Dir() string { return s.dir }

// Close closes the database. A later use opens it again.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	db := s.db
	if s.db = nil; db == nil {
		return nil
	}
	return db.Close()
}

// Leave is Close for a process that is about to exit. It leaves a short
// write-ahead log for the next process to carry on, which saves four syncs.
func (s *Store) Leave() error {
	const short = 256 << 10
	if log, err := os.Stat(s.file() + "-wal"); err == nil && log.Size() < short {
		return nil
	}
	return s.Close()
}

func (s *Store) file() string { return filepath.Join(s.dir, "cordon.db") }

// patience is how long a process waits for others to finish writing.
const patience = 30 * time.Second

func (s *Store) open(ctx context.Context) (*sql.DB, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db != nil {
		return s.db, nil
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	path := s.file()
	// SQLite would make it readable by everyone.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	name := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: fmt.Sprintf(
		"_txlock=immediate&_pragma=busy_timeout(%d)&_pragma=synchronous(full)&_pragma=secure_delete(fast)", patience.Milliseconds())}
	db, err := sql.Open("sqlite", name.String())
	if err != nil {
		return nil, err
	}
	// SQLite does not wait by itself when two processes set up a new file.
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if err = migrate(ctx, db, migrations); !busy(err) || time.Now().After(deadline) {
			break
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", path, err), db.Close())
	}
	s.db = db
	return db, nil
}

func busy(err error) bool {
	var failure *sqlite.Error
	return errors.As(err, &failure) && failure.Code()&0xff == sqlite3.SQLITE_BUSY
}

// write runs change in a transaction that is on disk when it returns.
func (s *Store) write(ctx context.Context, change func(tx *sql.Tx) error) error {
	db, err := s.open(ctx)
	if err != nil {
		return err
	}
	return transact(ctx, db, nil, change)
}

// read runs look on one consistent state of the database.
func (s *Store) read(ctx context.Context, look func(tx *sql.Tx) error) error {
	db, err := s.open(ctx)
	if err != nil {
		return err
	}
	return transact(ctx, db, &sql.TxOptions{ReadOnly: true}, look)
}

func transact(ctx context.Context, db *sql.DB, options *sql.TxOptions, body func(tx *sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	if err := body(tx); err != nil {
		_ = tx.Rollback() // the first error is the one that explains
		return err
	}
	return tx.Commit()
}

// each calls visit for every row of a query.
func each(ctx context.Context, tx *sql.Tx, visit func(*sql.Rows) error, query string, args ...any) error {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := visit(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

// optional takes "no such row" for success.
func optional(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}
