-- The tables of format 3. It is released, so this text never changes: a later format adds a migration.

CREATE TABLE events (
	tenant TEXT NOT NULL, seq INTEGER NOT NULL, time TEXT NOT NULL, kind TEXT NOT NULL,
	run TEXT NOT NULL, body TEXT NOT NULL, prev TEXT NOT NULL, hash TEXT NOT NULL,
	PRIMARY KEY (tenant, seq));
CREATE INDEX events_by_run ON events (run);

CREATE TABLE heads (tenant TEXT PRIMARY KEY, seq INTEGER NOT NULL, hash TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE offers (run TEXT PRIMARY KEY, tenant TEXT NOT NULL, expires INTEGER NOT NULL, sealed BLOB NOT NULL);
CREATE INDEX offers_by_expiry ON offers (expires);

CREATE TABLE requests (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, expires INTEGER NOT NULL, sealed BLOB NOT NULL, answer TEXT);

CREATE TABLE grants (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, expires INTEGER NOT NULL, body TEXT NOT NULL);

CREATE TABLE trusted (tenant TEXT NOT NULL, path TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (tenant, path)) WITHOUT ROWID;

CREATE TABLE skill_grants (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, skill TEXT NOT NULL, body TEXT NOT NULL);

CREATE TABLE skills (tenant TEXT NOT NULL, name TEXT NOT NULL, head BLOB NOT NULL, PRIMARY KEY (tenant, name));

CREATE TABLE skill_files (
	tenant TEXT NOT NULL, skill TEXT NOT NULL, path BLOB NOT NULL, kind TEXT NOT NULL, sum BLOB, data BLOB,
	PRIMARY KEY (tenant, skill, path));

CREATE TABLE tokens (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, hash TEXT NOT NULL UNIQUE, body TEXT NOT NULL);

CREATE TABLE sessions (hash TEXT PRIMARY KEY, token TEXT NOT NULL, expires INTEGER NOT NULL);

CREATE TABLE run_keys (tenant TEXT NOT NULL, hash TEXT NOT NULL, expires INTEGER NOT NULL, run TEXT NOT NULL, digest TEXT NOT NULL,
	PRIMARY KEY (tenant, hash)) WITHOUT ROWID;
CREATE INDEX run_keys_by_expiry ON run_keys (tenant, expires);

CREATE TABLE policies (tenant TEXT NOT NULL, digest TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (tenant, digest));

CREATE TABLE outputs (tenant TEXT NOT NULL, start INTEGER NOT NULL, run TEXT NOT NULL,
	stdout BLOB NOT NULL, stderr BLOB NOT NULL, recipe BLOB NOT NULL, PRIMARY KEY (tenant, start), UNIQUE (run, tenant));

CREATE TABLE runs (tenant TEXT NOT NULL, time INTEGER NOT NULL, seq INTEGER NOT NULL, id TEXT NOT NULL,
	status TEXT NOT NULL, failed INTEGER NOT NULL, restricted INTEGER NOT NULL,
	workspace TEXT NOT NULL, command TEXT NOT NULL, denials TEXT NOT NULL,
	PRIMARY KEY (tenant, time, seq), UNIQUE (tenant, id)) WITHOUT ROWID;
CREATE INDEX runs_by_status ON runs (tenant, status, time, seq) WHERE status <> 'exited';
