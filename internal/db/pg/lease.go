package pg

import (
	"context"
	"database/sql"
	"time"
)

// All times here are the database's, so the processes' clocks need not agree.

// Lease is how long one lasts.
func (d *Dialect) Lease() time.Duration { return d.lease }

// Hold notes a claim. A new one counts by itself, as its holder may not have a lease yet.
func (*Dialect) Hold(ctx context.Context, tx *sql.Tx, name, holder string, claim int64) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO holds VALUES ($1, $2, $3, clock_timestamp()) ON CONFLICT DO NOTHING",
		[]byte(name), holder, claim)
	return err
}

// Held reports whether a claim counts. Nobody could renew while the server was down, so its
// start renews every lease that had not been found lapsed.
func (d *Dialect) Held(ctx context.Context, tx *sql.Tx, name string) (held bool, err error) {
	err = tx.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM holds LEFT JOIN leases USING (holder) WHERE name = $1
		AND greatest(since, renewed, CASE WHEN lapsed IS NOT TRUE THEN pg_postmaster_start_time() END)
			> now() - $2::interval)`,
		[]byte(name), d.lease).Scan(&held)
	return held, err
}

// Renew extends a lease, even a lapsed one, drops the claims that were released, and tidies up after the dead.
func (d *Dialect) Renew(ctx context.Context, tx *sql.Tx, holder string, last int64, kept []int64) error {
	if _, err := tx.ExecContext(ctx, `INSERT INTO leases VALUES ($1, now(), false)
		ON CONFLICT (holder) DO UPDATE SET renewed = clock_timestamp(), lapsed = false`, holder); err != nil {
		return err
	}
	const dropReleased = "DELETE FROM holds WHERE holder = $1 AND claim <= $2 AND claim <> ALL ($3)"
	if _, err := tx.ExecContext(ctx, dropReleased, holder, last, kept); err != nil {
		return err
	}
	// These wait for no row, so two processes cannot deadlock.
	if _, err := tx.ExecContext(ctx, `UPDATE leases SET lapsed = true WHERE holder IN (SELECT holder FROM leases
		WHERE NOT lapsed AND greatest(renewed, pg_postmaster_start_time()) < now() - $1::interval
		FOR UPDATE SKIP LOCKED)`, d.lease); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `WITH forgotten AS (DELETE FROM leases WHERE holder IN
		(SELECT holder FROM leases WHERE lapsed AND renewed < now() - interval '7 days' FOR UPDATE SKIP LOCKED))
		DELETE FROM holds WHERE (holder, claim) IN (SELECT holder, claim FROM holds
		WHERE since < now() - interval '7 days' AND holder NOT IN (SELECT holder FROM leases) FOR UPDATE SKIP LOCKED)`)
	return err
}
