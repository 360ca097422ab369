package trail

import (
	"context"
	"database/sql/driver"
	"encoding/json"

	"modernc.org/sqlite"
)

// maxStatements bounds a connection's compiled statements. A search's filters make many kinds.
const maxStatements = 64

// A connector opens connections that compile each statement once. [sql.DB.Prepare]
// cannot be used for that: inside a transaction it would open a second connection.
type connector string

func (connector) Driver() driver.Driver { return &sqlite.Driver{} }

func (c connector) Connect(context.Context) (driver.Conn, error) {
	conn, err := c.Driver().Open(string(c))
	if err != nil {
		return nil, err
	}
	return &connection{plainConnection: conn.(plainConnection), compiled: map[string]statement{}}, nil
}

type plainConnection interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.SessionResetter
	driver.Validator
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// A connection relies on each query's rows being closed before it is run again.
type connection struct {
	plainConnection
	compiled map[string]statement
	// unsynced is set while its commits are not synced.
	unsynced bool
}

type purposeKey struct{}

// withPurpose tells [connection.BeginTx] what package sql has no option for.
func withPurpose(ctx context.Context, p purpose) context.Context {
	return context.WithValue(ctx, purposeKey{}, p)
}

// BeginTx sets how the commit is synced, which cannot change inside a transaction.
func (c *connection) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if err := c.setUnsynced(ctx, ctx.Value(purposeKey{}) == writingUnsynced); err != nil {
		return nil, err
	}
	return c.plainConnection.BeginTx(ctx, options)
}

// setUnsynced keeps the database consistent either way, as SQLite still syncs the log before a checkpoint.
func (c *connection) setUnsynced(ctx context.Context, unsynced bool) error {
	if c.unsynced == unsynced {
		return nil
	}
	pragma := "PRAGMA synchronous = FULL"
	if unsynced {
		pragma = "PRAGMA synchronous = NORMAL"
	}
	// Not kept, as it takes effect when it is compiled.
	_, err := c.plainConnection.ExecContext(context.WithoutCancel(ctx), pragma, nil)
	if err == nil {
		c.unsynced = unsynced
	}
	return err
}

func (c *connection) compile(ctx context.Context, query string) (statement, error) {
	if known := c.compiled[query]; known != nil {
		return known, nil
	}
	if len(c.compiled) >= maxStatements {
		return nil, driver.ErrSkip // package sql then compiles it for one use
	}
	fresh, err := c.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	c.compiled[query] = fresh.(statement)
	return c.compiled[query], nil
}

func (c *connection) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := c.compile(ctx, query)
	if err != nil {
		return nil, err
	}
	return s.ExecContext(ctx, args)
}

func (c *connection) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := c.compile(ctx, query)
	if err != nil {
		return nil, err
	}
	return s.QueryContext(ctx, args)
}

func (c *connection) Close() error {
	for _, s := range c.compiled {
		_ = s.Close() // it repeats the error of its last use
	}
	return c.plainConnection.Close()
}

// compileAhead does, while a process's first run is under way, what its end would have to wait for.
func (d *database) compileAhead(ctx context.Context) {
	d.mu.Lock()
	defer d.mu.Unlock() // a transaction would otherwise open a second connection
	if d.pool == nil || d.dialect != nil {
		return
	}
	conn, err := d.pool.Conn(ctx)
	if err != nil {
		return
	}
	defer conn.Close()
	_ = conn.Raw(func(raw any) error {
		for _, query := range []string{statusOfRun, endRun, endOfOutputs, dropOutputs, addOutput} {
			_, _ = raw.(*connection).compile(ctx, query) // a failure comes again with its use
		}
		return nil
	})
	_, _ = json.Marshal(outcome{})
}
