// Package store is where a runner keeps its audit trail: an SQLite file that
// many processes can share. The cordon command reads it too. Package postgres keeps
// the same on a server.
package store

import (
	"context"
	"io"
	"time"

	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/preview"
)

// DefaultDir returns the folder for Cordon's state: $CORDON_HOME, or else
// cordon in the user's state folder.
func DefaultDir() string { return trail.DefaultDir() }

// Options adjusts a store. A zero field takes the default given for it.
type Options struct {
	// Tenant selects whose records are read and written. Each tenant has a chain
	// of its own. Default: "local".
	Tenant string
	// OutputPerStream is how many bytes of a run's stream are kept, head and
	// tail. Default: 64 KiB. A negative number keeps none.
	OutputPerStream int64
	// OutputTotal is how many bytes of output are kept for a tenant, the newest.
	// Default: 256 MiB.
	OutputTotal int64
	// MaxSize is how many bytes of a tenant's events are kept. Past it the oldest are
	// pruned, but none under 90 days old. Zero keeps all.
	MaxSize int64
}

// A Store is one tenant's view of a state folder. It is safe for concurrent use.
// Only a runner adds runs to it, so that none is stored unredacted.
// Make one with [New] or postgres.New: the zero value is not usable.
type Store trail.Trail

// New returns the store in dir. The folder and the database are opened, and if
// need be made, on first use.
func New(dir string, options Options) *Store { return (*Store)(trail.New(dir, trail.Options(options))) }

// Export writes the tenant's events as JSON Lines, oldest first.
func (s *Store) Export(ctx context.Context, w io.Writer) error {
	return (*trail.Trail)(s).Export(ctx, w)
}

// Prune removes the events from before a time, and returns how many. It stops
// at a run that is going, or whose preview can be applied or undone.
func (s *Store) Prune(ctx context.Context, before time.Time) (int64, error) {
	pruned, err := preview.Prune(ctx, (*trail.Trail)(s), before)
	return pruned.Events, err
}

// Close closes the database. A later use opens it again.
func (s *Store) Close() error { return (*trail.Trail)(s).Close() }
