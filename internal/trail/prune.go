package trail

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"time"

	"github.com/cordon-run/cordon/internal/filelock"
)

// A pruning is the event that stands for the ones before it.
type pruning struct {
	Through int64  `json:"through"`
	Hash    string `json:"hash"`
	Events  int64  `json:"events"`
	// Trusted carries on what the pruned events pinned.
	Trusted map[string]string `json:"trusted,omitempty"`
}

// Prune removes the events from before a time, with their output, and returns
// how many. It stops at a run that is still going. The chain notes the cut, so
// that it still verifies.
func (t *Trail) Prune(ctx context.Context, before time.Time) (int64, error) {
	var cut pruning
	var ended []string
	err := t.write(ctx, func(tx *sql.Tx) error {
		stop := false
		if err := each(ctx, tx, func(rows *sql.Rows) error {
			var e event
			err := rows.Scan(&e.Seq, &e.Time, &e.Kind, &e.Run, &e.Hash)
			if e.Kind == kindStart && !stop {
				stop = filelock.Held(t.lockPath(e.Run))
			}
			if stop = stop || e.Time >= before.UTC().Format(timeLayout); !stop {
				cut = pruning{Through: e.Seq, Hash: e.Hash, Events: cut.Events + 1}
				if e.Kind == kindStart {
					ended = append(ended, e.Run)
				}
			}
			return err
		}, "SELECT seq, time, kind, run, hash FROM events WHERE tenant = ? ORDER BY seq", t.options.Tenant); err != nil || cut.Events == 0 {
			return err
		}
		const old = "FROM events WHERE tenant = ?1 AND seq <= ?2"
		for _, statement := range []string{
			"DELETE FROM outputs WHERE run IN (SELECT run " + old + ")",
			"DELETE FROM offers WHERE run IN (SELECT run " + old + ")",
			"DELETE " + old,
		} {
			if _, err := tx.ExecContext(ctx, statement, t.options.Tenant, cut.Through); err != nil {
				return err
			}
		}
		if _, err := tx.ExecContext(ctx, `DELETE FROM policies WHERE digest NOT IN
			(SELECT body ->> 'policy_digest' FROM events WHERE kind = 'start' AND json_valid(body))`); err != nil {
			return err
		}
		var err error
		if cut.Trusted, err = t.pins(ctx, tx); err != nil {
			return err
		}
		return t.append(ctx, tx, kindPrune, "", cut)
	})
	if err != nil || cut.Events == 0 {
		return 0, err
	}
	for _, run := range ended {
		_ = os.Remove(t.lockPath(run)) // left by a run that was interrupted
	}
	db, err := t.open(ctx)
	if err == nil {
		_, err = db.ExecContext(ctx, "VACUUM")
	}
	return cut.Events, err
}

func (t *Trail) lockPath(run string) string {
	return filepath.Join(t.dir, "running", filepath.Base("/"+run))
}
