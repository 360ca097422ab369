//go:build linux

package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"

	_ "modernc.org/sqlite" // the trail's driver
)

// fillTrail copies a trail's one run, which has two records, in a single transaction.
// The chain then no longer verifies.
func fillTrail(ctx context.Context, file string, records int) error {
	db, err := sql.Open("sqlite", "file:"+file+"?mode=rw&_pragma=synchronous(off)&_pragma=cache_size(-1000000)")
	if err != nil {
		return err
	}
	// The IDs are scattered, as real ones are.
	copies := fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d),
		copies(i, name) AS (SELECT i, printf('%%08xcopy', i * 2654435761 %% 4294967296) FROM n) `, records/2)
	_, err = db.ExecContext(ctx, `BEGIN;
		CREATE TEMP TABLE pair AS SELECT * FROM events WHERE run = (SELECT id FROM runs);
		CREATE TEMP TABLE one AS SELECT * FROM runs;
		CREATE TEMP TABLE output AS SELECT * FROM outputs;`+
		copies+`INSERT INTO events SELECT tenant, seq + 2 * i, time, kind, name, body, prev, hash
			FROM copies CROSS JOIN pair;`+
		copies+`INSERT INTO runs SELECT tenant, time + i, seq + 2 * i, name, status, failed, restricted,
			workspace, command, denials FROM copies CROSS JOIN one;`+
		copies+`INSERT INTO outputs SELECT tenant, start + i * max(length(recipe), 1), name, stdout, stderr, recipe
			FROM copies CROSS JOIN output;
		UPDATE heads SET seq = (SELECT max(seq) FROM events);
		COMMIT;
		PRAGMA wal_checkpoint(TRUNCATE)`)
	var count int
	if err == nil {
		err = db.QueryRowContext(ctx, "SELECT count(*) FROM events").Scan(&count)
	}
	if err == nil && count < records {
		err = fmt.Errorf("the trail has only %d records", count)
	}
	return errors.Join(err, db.Close())
}

// fillWorkspace makes empty files, 100 to a folder.
func fillWorkspace(ctx context.Context, dir string, files int) error {
	for i := range files {
		folder := fmt.Sprintf("%s/files/%d/%d", dir, i/10_000, i/100)
		if i%100 == 0 {
			if err := errors.Join(ctx.Err(), os.MkdirAll(folder, 0o755)); err != nil {
				return err
			}
		}
		if err := os.WriteFile(fmt.Sprint(folder, "/", i), nil, 0o644); err != nil {
			return err
		}
	}
	return nil
}

const firstSkill = "skill-0"

// skillFiles has skills in 30 collections, each with a SKILL.md of 2 to 20 KB, a reference and a script.
func skillFiles(count int) map[string]string {
	files, description := map[string]string{}, strings.Repeat("Converts, checks and sums up reports of one kind. ", 6)
	for i := range count {
		dir := fmt.Sprintf("collection-%d/skill-%d/", i%30, i)
		const header = "---\nname: skill-%d\ndescription: >\n  %s\nlicense: MIT\nmetadata:\n  author: someone\n---\n"
		steps := strings.Repeat("1. Read the file, and then do as this step tells.\n", 40*(1+i%10))
		files[dir+"SKILL.md"] = fmt.Sprintf(header, i, description) + steps
		files[dir+"references/api.md"], files[dir+"scripts/step.sh"] = description, "true\n"
	}
	return files
}
