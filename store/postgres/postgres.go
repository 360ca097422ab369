// Package postgres keeps a store in PostgreSQL, so that several machines can share it.
package postgres

import (
	"time"

	"github.com/cordon-run/cordon/internal/db/pg"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/store"
)

// lease is how long after a process dies its runs show as interrupted.
const lease = 15 * time.Second

// New returns the store in the database at url, as in postgres://USER:PASSWORD@HOST/DATABASE.
// It connects, and if need be makes or upgrades the tables, on first use.
//
// dir is the state folder, which has the encryption key. Every process that uses the database must share it.
func New(url, dir string, options store.Options) *store.Store {
	return (*store.Store)(trail.NewOn(pg.New(url, lease), dir, trail.Options(options)))
}
