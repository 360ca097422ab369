package trail

import (
	"context"
	"database/sql"
	"time"
)

// A Dialect puts the trail on a database server. Its queries are written for SQLite.
type Dialect interface {
	// Open connects, and brings the tables up to date.
	Open(ctx context.Context) (*sql.DB, error)
	// Bind translates a query and its arguments.
	Bind(query string, args []any) (string, []any)
	// Lock starts a write: it keeps the tenant's other writers out until tx ends, and makes its commit durable.
	Lock(ctx context.Context, tx *sql.Tx, tenant string) error
	// Passing reports whether err may go away by itself, as when the server restarts.
	Passing(err error) bool

	// Hold notes a holder's claim on a name. It counts for as long as the holder renews its lease.
	Hold(ctx context.Context, tx *sql.Tx, name, holder string, claim int64) error
	// Held reports whether a claim on the name counts.
	Held(ctx context.Context, tx *sql.Tx, name string) (bool, error)
	// Renew extends a lease, and drops the holder's claims up to last that are not among kept.
	Renew(ctx context.Context, tx *sql.Tx, holder string, last int64, kept []int64) error
	// Lease is how long one lasts.
	Lease() time.Duration
}

// NewOn is [New] with the records on a server. Every process that uses it must have the same dir.
func NewOn(dialect Dialect, dir string, options Options) *Trail {
	t := New(dir, options)
	t.db.dialect = dialect
	t.db.holds.holder = NewID()
	t.db.slots = make(chan struct{}, connections-1)
	t.db.statementTimeout = defaultStatementTimeout
	return t
}
