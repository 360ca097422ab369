package trail

import (
	"context"
	"database/sql"
	"errors"
	"sync"
	"time"
)

// busyTimeout is how long a process waits for others to finish writing a file, or for a server's tables.
const busyTimeout = 30 * time.Second

// connections is the most that a process has open.
const connections = 16

// A database is what the tenants' views of one state directory share.
type database struct {
	dir    string
	holds  holds
	warmed sync.Once
	queues sync.Map // of *queue, by the lock that its writes need

	// These are set for a server. slots leaves one connection for renewing the lease.
	dialect          Dialect
	slots            chan struct{}
	statementTimeout time.Duration

	mu       sync.Mutex
	pool     *sql.DB
	files    openFiles
	failure  error
	failedAt time.Time
}

func (d *database) open(ctx context.Context) (*sql.DB, error) {
	asked := time.Now()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pool != nil && !d.displaced() {
		return d.pool, nil
	}
	if d.pool != nil {
		// SQLite notices the move when it closes, and then leaves the new database's log alone.
		_ = d.pool.Close()
		d.pool = nil
		d.holds.relock()
	}
	// Those who waited for an attempt share its failure, or their waits would add up.
	if d.failedAt.After(asked) {
		return nil, d.failure
	}
	pool, err := d.connect(ctx)
	if err != nil {
		if ctx.Err() == nil {
			d.failure, d.failedAt = err, time.Now()
		}
		return nil, err
	}
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
	d.pool = pool
	return pool, nil
}

func (d *database) connect(ctx context.Context) (*sql.DB, error) {
	if d.dialect == nil {
		return d.openSQLite(ctx)
	}
	ctx, cancel := context.WithTimeout(ctx, busyTimeout)
	defer cancel()
	return d.dialect.Open(ctx)
}

func (d *database) close() error {
	d.stopRenewing()
	d.mu.Lock()
	defer d.mu.Unlock()
	pool := d.pool
	if pool == nil {
		return nil
	}
	d.pool = nil
	return pool.Close()
}

// read runs look on one consistent state of the database.
func (t *Trail) read(ctx context.Context, look func(tx *txn) error) error {
	return t.db.transact(ctx, reading, look)
}

// A purpose is what a transaction is for.
type purpose int

const (
	reading purpose = iota
	writing
	// writingUnsynced leaves a file's commit in the kernel's cache, until the next one that is synced.
	writingUnsynced
	renewing
)

func (d *database) transact(ctx context.Context, p purpose, body func(tx *txn) error) error {
	pool, err := d.open(ctx)
	if err != nil {
		return err
	}
	if d.dialect != nil {
		return d.transactRemote(ctx, pool, p, body)
	}
	tx, err := pool.BeginTx(withPurpose(ctx, p), &sql.TxOptions{ReadOnly: p == reading})
	if err != nil && d.retired(pool) {
		return d.transact(ctx, p, body)
	}
	if err != nil {
		return err
	}
	return (&txn{ctx: ctx, tx: tx, pool: pool}).run(body)
}

// retired reports whether another pool has taken this one's place.
func (d *database) retired(pool *sql.DB) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pool != nil && d.pool != pool
}

// defaultStatementTimeout is how long a server may take over one statement.
const defaultStatementTimeout = 10 * time.Second

var errSilent = errors.New("the database did not answer in time")

func (d *database) transactRemote(ctx context.Context, pool *sql.DB, p purpose, body func(tx *txn) error) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	tx := &txn{
		ctx:      ctx,
		dialect:  d.dialect,
		timeout:  d.statementTimeout,
		watchdog: time.AfterFunc(d.statementTimeout, func() { cancel(errSilent) }),
	}
	defer func() {
		tx.watchdog.Stop()
		if err != nil && errors.Is(context.Cause(ctx), errSilent) {
			err = errSilent
		}
	}()
	if p != renewing {
		select {
		case d.slots <- struct{}{}:
			defer func() { <-d.slots }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	// A writer must see what was committed while it waited for its lock.
	options := &sql.TxOptions{Isolation: sql.LevelReadCommitted}
	if p == reading {
		options = &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}
	}
	// After a restart each idle connection fails once.
	for range connections + 1 {
		var conn *sql.Conn
		conn, err = pool.Conn(ctx)
		if err != nil {
			return err
		}
		tx.tx, err = conn.BeginTx(ctx, options)
		if err == nil {
			err = tx.run(body)
		}
		_ = conn.Close()
		if tx.tx != nil {
			break
		}
	}
	return err
}
