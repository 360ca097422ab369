// Package trail keeps the audit trail, the elevations on offer, the waiting requests,
// the grants, the tokens, the stored skills and the trusted policy files, in a database that
// many processes can share.
//
// It stores what it is given. Package runner takes the secrets out first.
package trail

import (
	"cmp"
	"context"
	"os"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// DefaultDir returns the directory for Cordon's state: $CORDON_HOME, or else
// cordon in the user's state directory.
func DefaultDir() string {
	if dir := os.Getenv("CORDON_HOME"); dir != "" {
		return paths.Canonical(dir)
	}
	return account.Process().UsualStateDir()
}

// Options is store.Options.
type Options struct {
	Tenant                       string
	OutputPerStream, OutputTotal int64
	MaxSize                      int64
}

// A Trail is one tenant's view of a state directory. It is safe for concurrent use.
type Trail struct {
	dir     string
	options Options
	db      *database
	// view says that another Trail owns db.
	view bool
}

const defaultTenant = "local"

// New returns the trail in dir. The directory and the database are opened, and if
// need be made, on first use.
func New(dir string, options Options) *Trail {
	options.Tenant = cmp.Or(options.Tenant, defaultTenant)
	if options.OutputPerStream == 0 {
		options.OutputPerStream = 64 << 10
	}
	if options.OutputTotal <= 0 {
		options.OutputTotal = 256 << 20
	}
	dir = paths.Canonical(dir)
	return &Trail{dir: dir, options: options, db: &database{dir: dir}}
}

// ForTenant returns another tenant's view, with dir as its state directory. It shares
// t's connections, key and options, and closing it does nothing.
func (t *Trail) ForTenant(tenant, dir string) *Trail {
	options := t.options
	options.Tenant = cmp.Or(tenant, defaultTenant)
	return &Trail{dir: paths.Canonical(dir), options: options, db: t.db, view: true}
}

// WithOptions returns a view with other limits, which can begin a run that t has accepted. Closing it does nothing.
func (t *Trail) WithOptions(options Options) *Trail {
	options.Tenant = t.options.Tenant
	view := New(t.dir, options)
	view.db, view.view = t.db, true
	return view
}

// Ping returns an error if the database cannot be read.
func (t *Trail) Ping(ctx context.Context) error {
	return t.read(ctx, func(tx *txn) error {
		_, _, err := t.head(tx)
		return err
	})
}

// Dir returns the state directory.
func (t *Trail) Dir() string { return t.dir }

// DatabaseDir returns the directory that has the database's file. A tenant's state directory may be another.
func (t *Trail) DatabaseDir() string { return t.db.dir }

// Tenant returns whose records these are.
func (t *Trail) Tenant() string { return t.options.Tenant }

// Close closes the database. A later use opens it again.
func (t *Trail) Close() error {
	if t.view {
		return nil
	}
	return t.db.close()
}

// Leave is Close for a process that is about to exit. It leaves a short
// write-ahead log for the next process to carry on, which saves four syncs.
func (t *Trail) Leave() error {
	const short = 1 << 20 // about ten runs; each process reads it whole
	if log, err := os.Stat(t.db.file() + "-wal"); err == nil && log.Size() < short && t.db.dialect == nil {
		return nil
	}
	return t.Close()
}

// OnServer reports whether the records are in a database server, and not in a file.
func (t *Trail) OnServer() bool { return t.db.dialect != nil }
