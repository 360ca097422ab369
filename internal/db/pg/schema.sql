-- The tables of format 1. It is released, so this text never changes: a later format adds a migration.
-- They are SQLite's, with bytea for text. A last column rowid, and instr, stand in for SQLite's own.

CREATE TABLE cordon_version (version integer NOT NULL);
INSERT INTO cordon_version VALUES (0);
CREATE FUNCTION instr(bytea, bytea) RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT position($2 IN $1)';

CREATE TABLE events (
	tenant bytea NOT NULL, seq bigint NOT NULL, time bytea NOT NULL, kind bytea NOT NULL,
	run bytea NOT NULL, body bytea NOT NULL, prev bytea NOT NULL, hash bytea NOT NULL,
	PRIMARY KEY (tenant, seq));
CREATE INDEX events_by_run ON events (run, tenant, seq);
CREATE TABLE heads (tenant bytea PRIMARY KEY, seq bigint NOT NULL, hash bytea NOT NULL);
CREATE TABLE policies (tenant bytea NOT NULL, digest bytea NOT NULL, body bytea NOT NULL, PRIMARY KEY (tenant, digest));
CREATE TABLE outputs (tenant bytea NOT NULL, start bigint NOT NULL, run bytea NOT NULL,
	stdout bytea NOT NULL, stderr bytea NOT NULL, recipe bytea NOT NULL, PRIMARY KEY (tenant, start), UNIQUE (run, tenant));
CREATE TABLE runs (tenant bytea NOT NULL, time bigint NOT NULL, seq bigint NOT NULL, id bytea NOT NULL,
	status bytea NOT NULL, failed integer NOT NULL, restricted integer NOT NULL,
	workspace bytea NOT NULL, command bytea NOT NULL, denials bytea NOT NULL,
	PRIMARY KEY (tenant, time, seq), UNIQUE (tenant, id));
CREATE INDEX runs_by_status ON runs (tenant, status, time, seq) WHERE status <> 'exited';
CREATE TABLE run_keys (tenant bytea NOT NULL, hash bytea NOT NULL, expires bigint NOT NULL, run bytea NOT NULL, digest bytea NOT NULL,
	PRIMARY KEY (tenant, hash));
CREATE INDEX run_keys_by_expiry ON run_keys (tenant, expires);

CREATE TABLE offers (run bytea PRIMARY KEY, tenant bytea NOT NULL, expires bigint NOT NULL, sealed bytea NOT NULL);
CREATE INDEX offers_by_expiry ON offers (expires);
CREATE TABLE requests (id bytea PRIMARY KEY, tenant bytea NOT NULL, expires bigint NOT NULL, sealed bytea NOT NULL, answer bytea, rowid bigserial);
CREATE TABLE grants (id bytea PRIMARY KEY, tenant bytea NOT NULL, expires bigint NOT NULL, body bytea NOT NULL, rowid bigserial);
CREATE TABLE trusted (tenant bytea NOT NULL, path bytea NOT NULL, digest bytea NOT NULL, PRIMARY KEY (tenant, path));
CREATE TABLE skill_grants (id bytea PRIMARY KEY, tenant bytea NOT NULL, skill bytea NOT NULL, body bytea NOT NULL, rowid bigserial);
CREATE TABLE skills (tenant bytea NOT NULL, name bytea NOT NULL, head bytea NOT NULL, PRIMARY KEY (tenant, name));
CREATE TABLE skill_files (
	tenant bytea NOT NULL, skill bytea NOT NULL, path bytea NOT NULL, kind bytea NOT NULL, sum bytea, data bytea,
	PRIMARY KEY (tenant, skill, path));
CREATE TABLE tokens (id bytea PRIMARY KEY, tenant bytea NOT NULL, hash bytea NOT NULL UNIQUE, body bytea NOT NULL, rowid bigserial);
CREATE TABLE sessions (hash bytea PRIMARY KEY, token bytea NOT NULL, expires bigint NOT NULL, rowid bigserial);

CREATE TABLE leases (holder text PRIMARY KEY, renewed timestamptz NOT NULL, lapsed boolean NOT NULL);
CREATE TABLE holds (name bytea NOT NULL, holder text NOT NULL, claim bigint NOT NULL, since timestamptz NOT NULL, PRIMARY KEY (holder, claim));
CREATE INDEX holds_by_name ON holds (name);
