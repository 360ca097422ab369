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
`, `
CREATE TABLE tokens (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, hash TEXT NOT NULL UNIQUE, body TEXT NOT NULL);
CREATE TABLE sessions (hash TEXT PRIMARY KEY, token TEXT NOT NULL, expires INTEGER NOT NULL);
CREATE TABLE run_keys (tenant TEXT NOT NULL, hash TEXT NOT NULL, expires INTEGER NOT NULL, run TEXT NOT NULL, digest TEXT NOT NULL,
	PRIMARY KEY (tenant, hash)) WITHOUT ROWID;
CREATE INDEX run_keys_by_expiry ON run_keys (tenant, expires);

ALTER TABLE policies RENAME TO shared_policies;
CREATE TABLE policies (tenant TEXT NOT NULL, digest TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (tenant, digest));
INSERT INTO policies SELECT tenant, digest, body FROM shared_policies JOIN
	(SELECT DISTINCT tenant, body ->> 'policy_digest' AS digest FROM events WHERE kind = 'start' AND json_valid(body)) USING (digest);
DROP TABLE shared_policies;

ALTER TABLE outputs RENAME TO shared_outputs;
CREATE TABLE outputs (tenant TEXT NOT NULL, start INTEGER NOT NULL, run TEXT NOT NULL,
	stdout BLOB NOT NULL, stderr BLOB NOT NULL, recipe BLOB NOT NULL, PRIMARY KEY (tenant, start), UNIQUE (run, tenant));
INSERT INTO outputs SELECT tenant, sum(size) OVER (PARTITION BY tenant ORDER BY start) - size, run, x'', x'', x'' FROM
	(SELECT coalesce((SELECT tenant FROM events WHERE run = o.run), 'local') AS tenant, start, run,
		max(length(stdout) + length(stderr) + length(recipe), 1) AS size FROM shared_outputs o);
UPDATE outputs SET (stdout, stderr, recipe) = (SELECT stdout, stderr, recipe FROM shared_outputs WHERE run = outputs.run);
DROP TABLE shared_outputs;

CREATE TABLE runs (tenant TEXT NOT NULL, time INTEGER NOT NULL, seq INTEGER NOT NULL, id TEXT NOT NULL,
	status TEXT NOT NULL, failed INTEGER NOT NULL, restricted INTEGER NOT NULL,
	workspace TEXT NOT NULL, command TEXT NOT NULL, denials TEXT NOT NULL,
	PRIMARY KEY (tenant, time, seq), UNIQUE (tenant, id)) WITHOUT ROWID;
CREATE INDEX runs_by_status ON runs (tenant, status, time, seq) WHERE status <> 'exited';
INSERT OR IGNORE INTO runs SELECT tenant, unixepoch(substr(time, 1, 19)) * 1000000 + substr(time, 21, 6), seq, run, 'running', 0, 0,
	iif(json_valid(body), coalesce(body ->> 'workspace', ''), ''),
	iif(json_valid(body), (SELECT lower(substr(coalesce(group_concat(value, ' '), ''), 1, 2048)) FROM json_each(body, '$.args')), ''), ''
	FROM events WHERE kind = 'start' OR kind = 'refusal' AND body LIKE '{"args":%';
UPDATE runs SET status = iif(kind = 'refusal', 'refused', 'failed'), failed = 1
	FROM events e WHERE e.tenant = runs.tenant AND run = id AND kind IN ('refusal', 'failure');
UPDATE runs SET status = coalesce(body ->> 'status', ''), restricted = body ->> 'restricted' IS 1,
	failed = body ->> 'status' IS NOT 'canceled' AND (body ->> 'status' IS NOT 'exited' OR body ->> 'exit_code' IS NOT 0),
	denials = (SELECT coalesce(group_concat(line, ''), '') FROM (SELECT DISTINCT
		'[' || (value -> 'op') || ',' || (value -> 'target') || ',' || (value -> 'rule') || ']' || char(10) AS line FROM json_each(body, '$.denials')))
	FROM events e WHERE e.tenant = runs.tenant AND run = id AND kind = 'outcome' AND json_valid(body);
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
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // the first error is the one that explains
	// Another process may have got here first.
	if err := tx.QueryRowContext(ctx, query).Scan(&version); err != nil {
		return err
	}
	if version > len(steps) || version < 0 {
		return fmt.Errorf("it has format %d and this Cordon knows up to %d; %w", version, len(steps), errNewer)
	}
	for _, step := range steps[version:] {
		if _, err := tx.ExecContext(ctx, step); err != nil {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, fmt.Sprintf("%s = %d", query, len(steps))); err != nil {
		return err
	}
	return tx.Commit()
}
