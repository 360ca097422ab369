package trail

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
)

// Stats sums up a tenant's runs.
type Stats struct {
	Buckets []Bucket      `json:"buckets"`
	Denials []DenialCount `json:"denials"`
}

// A Bucket counts the runs from its Start to the next one's.
type Bucket struct {
	Start time.Time `json:"start"`
	Runs  int       `json:"runs"`
	// Failed counts those that ended in any way but exit code 0 or a cancellation.
	Failed     int `json:"failed"`
	Restricted int `json:"restricted"`
}

// A DenialCount says how many runs met a denial.
type DenialCount struct {
	Op     cordon.Op   `json:"op"`
	Target string      `json:"target"`
	Rule   cordon.Rule `json:"rule"`
	Runs   int         `json:"runs"`
}

const (
	maxBuckets = 2000
	topDenials = 10
	// maxDenials bounds the memory for counting. The newest different ones are counted.
	maxDenials = 50_000
)

// Stats counts the runs in each step from since until now, and their most frequent denials.
func (t *Trail) Stats(ctx context.Context, since time.Time, step time.Duration) (Stats, error) {
	stats, now := Stats{[]Bucket{}, []DenialCount{}}, time.Now()
	if step < time.Millisecond || now.Sub(since)/step >= maxBuckets {
		return stats, fmt.Errorf("steps of %v since %s do not make 1 to %d buckets",
			step, since.Format(time.DateTime), maxBuckets)
	}
	err := t.read(ctx, func(tx *txn) (err error) {
		// A query a bucket reads the rows in their order, where GROUP BY would sort them all.
		for start := since; !start.After(now); start = start.Add(step) {
			b, err := t.bucket(tx, start, start.Add(step))
			if err != nil {
				return err
			}
			stats.Buckets = append(stats.Buckets, b)
		}
		if slices.ContainsFunc(stats.Buckets, func(b Bucket) bool { return b.Restricted > 0 }) {
			stats.Denials, err = t.frequentDenials(tx, since)
		}
		return err
	})
	return stats, err
}

func (t *Trail) bucket(tx *txn, start, end time.Time) (Bucket, error) {
	const within = " AND time >= ? AND time < ?"
	b := Bucket{Start: start.UTC()}
	args := []any{t.options.Tenant, start.UnixMicro(), end.UnixMicro()}
	err := tx.row("SELECT count(*), coalesce(sum(failed), 0), coalesce(sum(restricted), 0)"+allRuns+within, args...).
		Scan(&b.Runs, &b.Failed, &b.Restricted)
	if err != nil || b.Runs == 0 {
		return b, err
	}
	open, err := tx.strings("SELECT id"+unusualRuns+within+" AND status IN ('queued', 'running')", args...)
	if err != nil {
		return b, err
	}
	interrupted, err := t.whereHeld(tx, open, false, 0)
	b.Failed += len(interrupted)
	return b, err
}

func (t *Trail) frequentDenials(tx *txn, since time.Time) ([]DenialCount, error) {
	const query = "SELECT denials FROM runs WHERE tenant = ? AND time >= ? AND restricted = 1 ORDER BY time DESC"
	counts := map[string]int{}
	err := tx.each(func(rows *sql.Rows) error {
		var lines string
		err := rows.Scan(&lines)
		for line := range strings.Lines(lines) {
			if counts[line] > 0 || len(counts) < maxDenials {
				counts[strings.Clone(line)]++
			}
		}
		return err
	}, query, t.options.Tenant, since.UnixMicro())
	lines := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(counts[b]-counts[a], strings.Compare(a, b))
	})
	top := []DenialCount{}
	for _, line := range lines[:min(len(lines), topDenials)] {
		d := DenialCount{Runs: counts[line]}
		if err := json.Unmarshal([]byte(line), &[]any{&d.Op, &d.Target, &d.Rule}); err == nil {
			top = append(top, d)
		}
	}
	return top, err
}
