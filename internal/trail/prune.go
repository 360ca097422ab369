package trail

import (
	"context"
	"errors"
	"os"
	"time"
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
	err := t.write(ctx, func(tx *txn) error {
		tx.bulk()
		stop, used := false, map[string]bool{}
		live, err := t.going(tx)
		if err != nil {
			return err
		}
		err = t.events(tx, "", func(e *event) error {
			opens := e.Kind == kindStart || e.Kind == kindAccept
			stop = stop || e.Time >= before.UTC().Format(timeLayout) || live[e.Run]
			if !stop {
				cut = pruning{Through: e.Seq, Hash: e.Hash, Events: cut.Events + 1}
				if opens {
					ended = append(ended, e.Run)
				}
			} else if e.Kind == kindStart {
				used[attachmentsOf(e).Policy] = true
			}
			return nil
		})
		if err != nil || cut.Events == 0 {
			return err
		}
		const old = "FROM events WHERE tenant = ?1 AND seq <= ?2"
		for _, statement := range []string{
			"DELETE FROM outputs WHERE tenant = ?1 AND run IN (SELECT run " + old + ")",
			"DELETE FROM offers WHERE tenant = ?1 AND run IN (SELECT run " + old + ")",
			// The cut may fall between a run's acceptance and its start.
			"DELETE FROM runs WHERE tenant = ?1 AND seq <= ?2 AND id NOT IN (SELECT run FROM events WHERE tenant = ?1 AND seq > ?2 AND kind = 'start')",
			"DELETE " + old,
		} {
			if err := tx.exec(statement, t.options.Tenant, cut.Through); err != nil {
				return err
			}
		}
		if err := t.dropPolicies(tx, used); err != nil {
			return err
		}
		if cut.Trusted, err = t.pins(tx); err != nil {
			return err
		}
		return t.append(tx, kindPrune, "", cut)
	})
	if err != nil || cut.Events == 0 {
		return 0, err
	}
	if t.db.dialect != nil {
		return cut.Events, nil
	}
	for _, run := range ended {
		_ = os.Remove(t.lockPath(run)) // left by a run that was interrupted
	}
	db, err := t.db.open(ctx)
	if err == nil {
		_, err = db.ExecContext(ctx, "VACUUM")
	}
	return cut.Events, err
}

// going returns the runs that have no end and are held. A hold on a server outlasts its run a little.
func (t *Trail) going(tx *txn) (map[string]bool, error) {
	live := map[string]bool{}
	ids, err := t.find(tx, Filter{Status: StatusQueued})
	running, runningErr := t.find(tx, Filter{Status: StatusRunning})
	for _, id := range append(ids, running...) {
		live[id] = true
	}
	return live, errors.Join(err, runningErr)
}

func (t *Trail) dropPolicies(tx *txn, keep map[string]bool) error {
	digests, err := tx.strings("SELECT digest FROM policies WHERE tenant = ?", t.options.Tenant)
	for _, policy := range digests {
		if err == nil && !keep[policy] {
			err = tx.exec("DELETE FROM policies WHERE tenant = ? AND digest = ?", t.options.Tenant, policy)
		}
	}
	return err
}
