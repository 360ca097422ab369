package trail

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/host/activity"
)

const kindActivity = "activity"

// A run's activity may take activityBurst bytes of the trail at once, and activityRate more each second.
// That is 18 MB in a day of flooding.
const (
	activityBurst = 1 << 20
	activityRate  = 200
	// Writes are usualPause apart, and slowPause once the budget is spent or the database has failed.
	usualPause = time.Second
	slowPause  = 10 * time.Second
)

// An ActivityLog records a run's activity as it comes, in batches. It writes nothing in its first second,
// and adding to it never waits for the database.
type ActivityLog struct {
	trail      *Trail
	run        string
	background bool
	redact     func(string) string
	// writing is held around each write.
	writing sync.Mutex

	mu      sync.Mutex
	pending activity.Tally
	// timer is set from when a write is due until it is done.
	timer  *time.Timer
	closed bool
	// budget is in bytes, as of budgetAt.
	budget   float64
	budgetAt time.Time
}

// ActivityLog returns the log of a run's command, or of the processes that it has left. redact is applied to all text.
func (t *Trail) ActivityLog(run string, background bool, redact func(string) string) *ActivityLog {
	return &ActivityLog{trail: t, run: run, background: background, redact: redact, budget: activityBurst}
}

// Add has a batch recorded soon.
func (l *ActivityLog) Add(batch cordon.Activity) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.pending.Add(batch)
		l.schedule(usualPause)
	}
}

// schedule is called with l.mu held.
func (l *ActivityLog) schedule(pause time.Duration) {
	if l.closed || l.timer != nil || l.pending.Empty() {
		return
	}
	if l.budget < slowPause.Seconds()*activityRate {
		pause = slowPause
	}
	l.timer = time.AfterFunc(pause, func() {
		next := usualPause
		if err := l.write(time.Now()); err != nil {
			next = slowPause
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.timer = nil
		l.schedule(next)
	})
}

// Flush writes what the budget allows now, and counts the rest as omitted.
func (l *ActivityLog) Flush() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	batch := l.take(time.Now())
	omit(&batch, l.pending.TakeAll())
	l.mu.Unlock()
	return l.record(batch)
}

// Close drops what is not written yet, and waits for a write that is under way.
func (l *ActivityLog) Close() {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed, l.pending = true, activity.Tally{}
	if l.timer != nil {
		l.timer.Stop()
	}
}

// write records what the budget allows. The rest waits.
func (l *ActivityLog) write(now time.Time) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	l.mu.Lock()
	batch := l.take(now)
	l.mu.Unlock()
	return l.record(batch)
}

// take is called with l.mu held.
func (l *ActivityLog) take(now time.Time) cordon.Activity {
	l.budget = min(l.budget+max(now.Sub(l.budgetAt).Seconds(), 0)*activityRate, activityBurst)
	l.budgetAt = now
	if l.budget <= eventOverhead {
		return cordon.Activity{}
	}
	return l.pending.Take(int(l.budget) - eventOverhead)
}

// record keeps a batch for the next time if it cannot be written.
func (l *ActivityLog) record(batch cordon.Activity) error {
	if batch.Empty() {
		return nil
	}
	batch.Background = l.background
	body, err := json.Marshal(bytejson.Rewrite(batch, l.redact))
	if err == nil {
		err = l.trail.noteActivity(l.run, body, !l.background && len(batch.Denials) > 0)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.pending.Add(batch)
		return err
	}
	l.budget -= float64(len(body) + eventOverhead)
	return nil
}

func omit(from *cordon.Activity, rest cordon.Activity) {
	from.DenialsOmitted += rest.DenialsOmitted
	from.ConnectionsOmitted += rest.ConnectionsOmitted
	from.RequestsOmitted += rest.RequestsOmitted
	for _, d := range rest.Denials {
		from.DenialsOmitted += d.Count
	}
	for _, c := range rest.Connections {
		from.ConnectionsOmitted += c.Count
	}
	for _, r := range rest.Requests {
		from.RequestsOmitted += r.Count
	}
}

// noteActivity records nothing for a run that was pruned, or whose trail was replaced.
func (t *Trail) noteActivity(run string, body json.RawMessage, restricts bool) error {
	ctx := context.Background()
	var seq int64
	err := t.write(ctx, func(tx *txn) error {
		listed, err := t.listed(tx, run)
		if !listed {
			return err
		}
		seq, err = t.appendAt(tx, time.Now(), kindActivity, run, body)
		if err != nil || !restricts {
			return err
		}
		const restrict = "UPDATE runs SET restricted = 1 WHERE tenant = ? AND id = ? AND status = 'running'"
		return tx.exec(restrict, t.options.Tenant, run)
	})
	if err == nil && dueForTrim(seq) {
		_ = t.trim(ctx, time.Now()) // a later event tries again
	}
	return err
}

// seen merges a run's activity events while it is loaded.
type seen struct{ command, background activity.Tally }

func (s *seen) add(body []byte) error {
	var batch cordon.Activity
	err := json.Unmarshal(body, &batch)
	if batch.Background {
		s.background.Add(batch)
	} else {
		s.command.Add(batch)
	}
	return err
}

// fill stands in for a result that is not there, and adds to one what it had no room for.
func (s *seen) fill(run *Run) {
	run.Background = s.background.TakeAll()
	if run.ExitCode == nil {
		so := s.command.TakeAll()
		run.Denials, run.DenialsOmitted = append(run.Denials, so.Denials...), so.DenialsOmitted
		run.Connections, run.ConnectionsOmitted = so.Connections, so.ConnectionsOmitted
		run.Requests, run.RequestsOmitted = so.Requests, so.RequestsOmitted
		run.Restricted = len(run.Denials) > 0
		return
	}
	s.command.Forget(&run.Result)
	more := s.command.TakeAll()
	// A list that omits nothing has the last word, as a denial may have been withdrawn.
	if run.DenialsOmitted > 0 {
		run.Unlisted.Denials = more.Denials
	}
	if run.ConnectionsOmitted > 0 {
		run.Unlisted.Connections = more.Connections
	}
	if run.RequestsOmitted > 0 {
		run.Unlisted.Requests = more.Requests
	}
}
