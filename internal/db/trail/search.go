package trail

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/cordon-run/cordon"
)

// A Filter selects runs. A zero field selects all.
type Filter struct {
	// Before is the whole id of a run, for the page after it. An unknown one gives [ErrNoRun].
	Before string
	Limit  int
	Status cordon.Status
	// Text is looked for in the first 2 KiB of the command, also without its quotes, and at the start of the ID.
	// A to Z match in either case.
	Workspace, Text string
	// Failed is as in a [Bucket].
	Restricted, Failed bool
	Since              time.Time
}

// The runs that did not exit have an index, which SQLite takes only if it is named and its condition repeated.
const (
	allRuns     = " FROM runs WHERE tenant = ?"
	unusualRuns = " FROM runs INDEXED BY runs_by_status WHERE status <> 'exited' AND tenant = ?"
)

// Search returns the runs that match, newest first.
func (t *Trail) Search(ctx context.Context, f Filter) ([]Run, error) {
	var found []Run
	err := t.read(ctx, func(tx *txn) error {
		ids, err := t.find(tx, f)
		if err != nil {
			return err
		}
		found = make([]Run, len(ids))
		for i, id := range ids {
			found[i].ID = id
			if err := t.load(tx, &found[i]); err != nil {
				return err
			}
		}
		return nil
	})
	runs := []Run{}
	if err != nil {
		return runs, err
	}
	for _, run := range found {
		if err := t.settle(ctx, &run); err != nil {
			return runs, err
		}
		if f.Status == "" || run.Status == f.Status {
			runs = append(runs, run)
		}
	}
	return runs, nil
}

func (t *Trail) find(tx *txn, f Filter) ([]string, error) {
	query, args := "SELECT id"+allRuns, []any{t.options.Tenant}
	if f.Status != "" && f.Status != cordon.StatusExited {
		query = "SELECT id" + unusualRuns
	}
	and := func(wanted bool, clause string, values ...any) {
		if wanted {
			query, args = query+clause, append(args, values...)
		}
	}
	if f.Before != "" {
		var at, seq int64
		err := tx.row("SELECT time, seq FROM runs WHERE tenant = ? AND id = ?", t.options.Tenant, f.Before).Scan(&at, &seq)
		if errors.Is(err, sql.ErrNoRows) {
			return nil, ErrNoRun
		}
		if err != nil {
			return nil, err
		}
		and(true, " AND (time, seq) < (?, ?)", at, seq)
	}
	interrupted := f.Status == StatusInterrupted
	and(f.Status != "" && !interrupted, " AND status = ?", string(f.Status))
	and(interrupted, " AND status IN ('queued', 'running')")
	and(f.Restricted, " AND restricted = 1")
	and(f.Workspace != "", " AND workspace = ?", asRecorded(f.Workspace))
	if f.Text != "" {
		clause, values := textClause(f.Text)
		and(true, clause, values...)
	}
	if f.Failed {
		clause, values, err := t.failedClause(tx)
		if err != nil {
			return nil, err
		}
		and(true, clause, values...)
	}
	and(!f.Since.IsZero(), " AND time >= ?", f.Since.UnixMicro())
	query += " ORDER BY time DESC, seq DESC"
	if !interrupted && !going(f.Status) {
		and(f.Limit > 0, " LIMIT ?", f.Limit)
		return tx.strings(query, args...)
	}
	// No row says whether its process lives.
	open, err := tx.strings(query, args...)
	if err != nil {
		return nil, err
	}
	return t.whereHeld(tx, open, !interrupted, f.Limit)
}

// whereHeld returns the runs that a process holds, or those that none does. A positive limit bounds their number.
func (t *Trail) whereHeld(tx *txn, runs []string, want bool, limit int) (ids []string, err error) {
	for _, id := range runs {
		held, err := t.held(tx, id)
		if err != nil {
			return nil, err
		}
		if held == want {
			ids = append(ids, id)
		}
		if limit > 0 && len(ids) == limit {
			break
		}
	}
	return ids, nil
}
