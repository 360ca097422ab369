package trail

import (
	"context"
	"database/sql"
)

// OtherTenants returns the sorted names of those that have a chain in the same database.
func (t *Trail) OtherTenants(ctx context.Context) (names []string, err error) {
	err = t.read(ctx, func(tx *txn) error {
		names = nil // a transaction may be tried again
		return tx.each(func(rows *sql.Rows) error {
			var name string
			err := rows.Scan(&name)
			names = append(names, name)
			return err
		}, "SELECT tenant FROM heads WHERE tenant <> ? ORDER BY tenant", t.options.Tenant)
	})
	return names, err
}
