// Package trail keeps the audit trail, the elevations on offer, the waiting requests,
// the grants, the stored skills and the trusted policy files, in an SQLite file that many processes can share.
//
// It stores what it is given. Package runner takes the secrets out first.
package trail

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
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

// Options is store.Options.
type Options struct {
	Tenant                       string
	OutputPerStream, OutputTotal int64
}

// A Trail is one tenant's view of a state folder. It is safe for concurrent use.
type Trail struct {
	dir     string
	options Options

	mu sync.Mutex
	db *sql.DB
}

// New returns the trail in dir. The folder and the database are opened, and if
// need be made, on first use.
func New(dir string, options Options) *Trail {
	if options.Tenant == "" {
		options.Tenant = "local"
	}
	if options.OutputPerStream == 0 {
		options.OutputPerStream = 64 << 10
	}
	if options.OutputTotal <= 0 {
		options.OutputTotal = 256 << 20
	}
	return &Trail{dir: paths.Canonical(dir), options: options}
}

// Dir returns the state folder.
func (t *Trail) Dir() string { return t.dir }

// Tenant returns whose records these are.
func (t *Trail) Tenant() string { return t.options.Tenant }

// Close closes the database. A later use opens it again.
func (t *Trail) Close() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	db := t.db
	if t.db = nil; db == nil {
		return nil
	}
	return db.Close()
}

// Leave is Close for a process that is about to exit. It leaves a short
// write-ahead log for the next process to carry on, which saves four syncs.
func (t *Trail) Leave() error {
	const short = 256 << 10
	if log, err := os.Stat(t.file() + "-wal"); err == nil && log.Size() < short {
		return nil
	}
	return t.Close()
}

func (t *Trail) file() string { return filepath.Join(t.dir, "cordon.db") }

// patience is how long a process waits for others to finish writing.
const patience = 30 * time.Second

func (t *Trail) open(ctx context.Context) (*sql.DB, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.db != nil {
		return t.db, nil
	}
	if err := os.MkdirAll(t.dir, 0o700); err != nil {
		return nil, err
	}
	path := t.file()
	// SQLite would make it readable by everyone.
	if file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = file.Close()
	}
	name := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: fmt.Sprintf(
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
	t.db = db
	return db, nil
}

func busy(err error) bool {
	var failure *sqlite.Error
	return errors.As(err, &failure) && failure.Code()&0xff == sqlite3.SQLITE_BUSY
}

// write runs change in a transaction that is on disk when it returns.
func (t *Trail) write(ctx context.Context, change func(tx *sql.Tx) error) error {
	db, err := t.open(ctx)
	if err != nil {
		return err
	}
	return transact(ctx, db, nil, change)
}

// read runs look on one consistent state of the database.
func (t *Trail) read(ctx context.Context, look func(tx *sql.Tx) error) error {
	db, err := t.open(ctx)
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
