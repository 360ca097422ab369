package trail

import (
	"context"
	"database/sql"
	"fmt"
)

// migrations[n] takes a database from version n to n+1. A released entry never changes.
var migrations = []string{`
CREATE TABLE events (
	tenant TEXT NOT NULL, seq INTEGER NOT NULL, time TEXT NOT NULL, kind TEXT NOT NULL,
	run TEXT NOT NULL, body TEXT NOT NULL, prev TEXT NOT NULL, hash TEXT NOT NULL,
	PRIMARY KEY (tenant, seq));
CREATE INDEX events_by_run ON events (run);
CREATE TABLE heads (tenant TEXT PRIMARY KEY, seq INTEGER NOT NULL, hash TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE policies (digest TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE outputs (start INTEGER PRIMARY KEY, run TEXT NOT NULL UNIQUE, stdout BLOB NOT NULL, stderr BLOB NOT NULL, recipe BLOB NOT NULL);
CREATE TABLE offers (run TEXT PRIMARY KEY, tenant TEXT NOT NULL, expires INTEGER NOT NULL, sealed BLOB NOT NULL);
CREATE INDEX offers_by_expiry ON offers (expires);
CREATE TABLE requests (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, expires INTEGER NOT NULL, sealed BLOB NOT NULL, answer TEXT);
CREATE TABLE grants (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, expires INTEGER NOT NULL, body TEXT NOT NULL);
CREATE TABLE trusted (tenant TEXT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (tenant, path)) WITHOUT ROWID;
`, `
CREATE TABLE skill_grants (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, skill TEXT NOT NULL, body TEXT NOT NULL);
CREATE TABLE skills (tenant TEXT NOT NULL, name TEXT NOT NULL, head BLOB NOT NULL, PRIMARY KEY (tenant, name));
CREATE TABLE skill_files (
	tenant TEXT NOT NULL, skill TEXT NOT NULL, path BLOB NOT NULL, kind TEXT NOT NULL, sum BLOB, data BLOB,
	PRIMARY KEY (tenant, skill, path));
`}

func migrate(ctx context.Context, db *sql.DB, steps []string) error {
	const query = "PRAGMA user_version"
	var version int
	if err := db.QueryRowContext(ctx, query).Scan(&version); err != nil || version == len(steps) {
		return err
	}
	if version == 0 {
		if _, err := db.ExecContext(ctx, "PRAGMA journal_mode = WAL"); err != nil {
			return err
		}
	}
	return transact(ctx, db, nil, func(tx *sql.Tx) error {
		// Another process may have got here first.
		if err := tx.QueryRowContext(ctx, query).Scan(&version); err != nil {
			return err
		}
		if version > len(steps) || version < 0 {
			return fmt.Errorf("it has format %d and this Cordon knows up to %d; upgrade Cordon", version, len(steps))
		}
		for _, step := range steps[version:] {
			if _, err := tx.ExecContext(ctx, step); err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, fmt.Sprintf("%s = %d", query, len(steps)))
		return err
	})
}
