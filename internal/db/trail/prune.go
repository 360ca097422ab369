package trail

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/cordon-run/cordon/internal/host/statedir"
)

// A pruning is the event that stands for the ones before it.
type pruning struct {
	Through int64  `json:"through"`
	Hash    string `json:"hash"`
	Events  int64  `json:"events"`
	// Trusted carries on what the pruned events pinned.
	Trusted map[string]string `json:"trusted,omitempty"`
}

// Pruned says what Prune did.
type Pruned struct {
	Events int64 `json:"pruned"`
	// StoppedAt is the run that kept it from removing more: one that is going, or whose preview is kept.
	StoppedAt string `json:"stopped_at,omitempty"`
}

// Prune removes the events from before a time, with their output. It stops at a run that is still
// going, or whose preview can be applied or undone. The chain notes the cut, so that it still verifies.
func (t *Trail) Prune(ctx context.Context, before time.Time) (Pruned, error) {
	pruned, err := t.prune(ctx, before, math.MaxInt64)
	if err != nil || pruned.Events == 0 || t.db.dialect != nil {
		return pruned, err
	}
	db, err := t.db.open(ctx)
	if err == nil {
		_, err = db.ExecContext(ctx, "VACUUM")
	}
	return pruned, err
}

// prune also stops once it has removed this many bytes.
func (t *Trail) prune(ctx context.Context, before time.Time, bytes int64) (Pruned, error) {
	var plan prunePlan
	err := t.write(ctx, func(tx *txn) (err error) {
		tx.bulk()
		plan, err = t.planPrune(tx, before, bytes)
		if err != nil || plan.cut.Events == 0 {
			return err
		}
		return t.applyPrune(tx, plan)
	})
	if err != nil {
		return Pruned{}, err
	}
	if t.db.dialect == nil {
		for _, run := range plan.runs {
			_ = os.Remove(t.lockPath(run)) // left by a run that was interrupted
		}
	}
	return Pruned{Events: plan.cut.Events, StoppedAt: plan.stoppedAt}, nil
}

// A prunePlan says where the chain is to be cut.
type prunePlan struct {
	cut       pruning
	stoppedAt string
	// runs began before the cut, and policies has the digests that are used after it.
	runs     []string
	policies map[string]bool
}

func (t *Trail) planPrune(tx *txn, before time.Time, bytes int64) (prunePlan, error) {
	plan := prunePlan{policies: map[string]bool{}}
	needed, err := t.needed(tx)
	if err != nil {
		return plan, err
	}
	limit := before.UTC().Format(timeLayout)
	stop := false
	err = t.events(tx, "", func(e *event) error {
		stop = stop || e.Time >= limit || bytes <= 0
		if !stop && needed[e.Run] {
			stop = true
			plan.stoppedAt = e.Run
		}
		if stop {
			if e.Kind == kindStart {
				plan.policies[attachmentsOf(e).Policy] = true
			}
			return nil
		}
		plan.cut = pruning{Through: e.Seq, Hash: e.Hash, Events: plan.cut.Events + 1}
		bytes -= int64(len(e.Body)) + eventOverhead
		if e.Kind == kindStart || e.Kind == kindAccept {
			plan.runs = append(plan.runs, e.Run)
		}
		return nil
	})
	return plan, err
}

func (t *Trail) applyPrune(tx *txn, plan prunePlan) error {
	const old = "FROM events WHERE tenant = ?1 AND seq <= ?2"
	for _, statement := range []string{
		"DELETE FROM outputs WHERE tenant = ?1 AND run IN (SELECT run " + old + ")",
		"DELETE FROM offers WHERE tenant = ?1 AND run IN (SELECT run " + old + ")",
		// The cut may fall between a run's acceptance and its start.
		`DELETE FROM runs WHERE tenant = ?1 AND seq <= ?2
			AND id NOT IN (SELECT run FROM events WHERE tenant = ?1 AND seq > ?2 AND kind = 'start')`,
		"DELETE " + old,
	} {
		if err := tx.exec(statement, t.options.Tenant, plan.cut.Through); err != nil {
			return err
		}
	}
	if err := t.dropPolicies(tx, plan.policies); err != nil {
		return err
	}
	pins, err := t.pins(tx)
	if err != nil {
		return err
	}
	plan.cut.Trusted = pins
	return t.append(tx, kindPrune, "", plan.cut)
}

// needed returns the runs whose records must be kept. A preview is kept before its run ends, so
// one that is missed by the second look was seen by the first.
func (t *Trail) needed(tx *txn) (map[string]bool, error) {
	runs, err := t.going(tx)
	if err != nil {
		return nil, err
	}
	previews, err := os.ReadDir(statedir.PreviewsDir(t.dir, t.options.Tenant))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, preview := range previews {
		runs[preview.Name()] = true
	}
	return runs, nil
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
