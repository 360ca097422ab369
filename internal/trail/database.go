package trail

import (
	"context"
	"database/sql"
	"sync"
	"time"
)

// patience is how long a process waits for others to finish writing.
const patience = 30 * time.Second

// connections is the most that a process has open.
const connections = 16

// A database is what the tenants' views of one state folder share.
type database struct {
	dir   string
	holds holds
	queue queue

	mu   sync.Mutex
	pool *sql.DB
}

func (d *database) open(ctx context.Context) (_ *sql.DB, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pool == nil {
		d.pool, err = d.openSQLite(ctx)
	}
	return d.pool, err
}

func (d *database) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	pool := d.pool
	if d.pool = nil; pool == nil {
		return nil
	}
	return pool.Close()
}

// read runs look on one consistent state of the database.
func (t *Trail) read(ctx context.Context, look func(tx *txn) error) error {
	return t.db.transact(ctx, &sql.TxOptions{ReadOnly: true}, look)
}

func (d *database) transact(ctx context.Context, options *sql.TxOptions, body func(tx *txn) error) error {
	pool, err := d.open(ctx)
	if err != nil {
		return err
	}
	tx, err := pool.BeginTx(ctx, options)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // the first error is the one that explains
	if err := body(&txn{ctx: ctx, tx: tx}); err != nil {
		return err
	}
	return tx.Commit()
}
