package trail

import (
	"context"
	"database/sql"
	"errors"
)

// A txn is a transaction. It has its own context, as several callers may share it.
type txn struct {
	ctx context.Context
	tx  *sql.Tx
}

func (tx *txn) exec(query string, args ...any) error { return tx.one(nil, query, args...) }

// one runs a statement, and returns otherwise if it did not change just one row.
func (tx *txn) one(otherwise error, query string, args ...any) error {
	result, err := tx.tx.ExecContext(tx.ctx, query, args...)
	if err != nil || otherwise == nil {
		return err
	}
	if n, err := result.RowsAffected(); n != 1 {
		return errors.Join(otherwise, err)
	}
	return nil
}

func (tx *txn) row(query string, args ...any) *sql.Row {
	return tx.tx.QueryRowContext(tx.ctx, query, args...)
}

// each calls visit for every row of a query. visit must make no query of its own.
func (tx *txn) each(visit func(*sql.Rows) error, query string, args ...any) error {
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
