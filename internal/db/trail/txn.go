package trail

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// A txn is a transaction. It has its own context, as several callers may share it.
type txn struct {
	ctx context.Context
	tx  *sql.Tx
	// pool is set on a file.
	pool *sql.DB

	// These are set on a server. The watchdog ends ctx if a statement takes longer than timeout.
	dialect  Dialect
	watchdog *time.Timer
	timeout  time.Duration
}

func (tx *txn) run(body func(tx *txn) error) error {
	defer tx.tx.Rollback() //nolint:errcheck // the first error is the one that explains
	err := body(tx)
	tx.watch()
	if err != nil {
		return err
	}
	return tx.tx.Commit()
}

// watch times the server until rest is called.
func (tx *txn) watch() {
	if tx.watchdog != nil {
		tx.watchdog.Reset(tx.timeout)
	}
}

func (tx *txn) rest() {
	if tx.watchdog != nil {
		tx.watchdog.Stop()
	}
}

// bulk allows for statements that go through all of a tenant's records.
func (tx *txn) bulk() { tx.timeout = 10 * time.Minute }

func (tx *txn) bind(query string, args []any) (string, []any) {
	if tx.dialect == nil {
		return query, args
	}
	tx.watch()
	return tx.dialect.Bind(query, args)
}

func (tx *txn) exec(query string, args ...any) error { return tx.one(nil, query, args...) }

// one runs a statement, and returns otherwise if it did not change just one row.
func (tx *txn) one(otherwise error, query string, args ...any) error {
	query, args = tx.bind(query, args)
	defer tx.rest()
	result, err := tx.tx.ExecContext(tx.ctx, query, args...)
	if err != nil || otherwise == nil {
		return err
	}
	if n, err := result.RowsAffected(); n != 1 {
		return errors.Join(otherwise, err)
	}
	return nil
}

type row struct {
	tx  *txn
	row *sql.Row
}

func (tx *txn) row(query string, args ...any) row {
	query, args = tx.bind(query, args)
	return row{tx, tx.tx.QueryRowContext(tx.ctx, query, args...)}
}

func (r row) Scan(into ...any) error {
	defer r.tx.rest()
	return r.row.Scan(into...)
}

// each calls visit for every row of a query. visit must make no query of its own.
func (tx *txn) each(visit func(*sql.Rows) error, query string, args ...any) error {
	query, args = tx.bind(query, args)
	defer tx.rest()
	rows, err := tx.tx.QueryContext(tx.ctx, query, args...)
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

// strings returns a query's only column.
func (tx *txn) strings(query string, args ...any) (all []string, err error) {
	err = tx.each(func(rows *sql.Rows) error {
		all = append(all, "")
		return rows.Scan(&all[len(all)-1])
	}, query, args...)
	return all, err
}

// optional takes "no such row" for success.
func optional(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return nil
	}
	return err
}
