package trail

import (
	"context"
	"time"
)

const (
	// minRetention keeps a flood of runs from pushing recent records out of the trail.
	minRetention = 90 * 24 * time.Hour
	// eventOverhead is about what an event takes besides its body, with its hashes, indexes and listing.
	eventOverhead = 400
)

// dueForTrim picks about one outcome in a thousand, as measuring reads every event.
func dueForTrim(seq int64) bool {
	const interval = 2048
	return seq >= interval && seq%interval < 2
}

// trim prunes the oldest events once they exceed the limit. It frees at least an eighth of that, or
// waits until it can, as writers are held up meanwhile. The database reuses the space.
func (t *Trail) trim(ctx context.Context, now time.Time) error {
	limit, before := t.options.MaxSize, now.Add(-minRetention)
	if limit <= 0 {
		return nil
	}
	var total, old int64
	err := t.read(ctx, func(tx *txn) error {
		tx.bulk()
		const query = `SELECT coalesce(sum(size), 0), coalesce(sum(CASE WHEN time < ?2 THEN size END), 0)
			FROM (SELECT time, octet_length(body) + CAST(?3 AS bigint) AS size FROM events WHERE tenant = ?1) AS sizes`
		return tx.row(query, t.options.Tenant, before.UTC().Format(timeLayout), eventOverhead).Scan(&total, &old)
	})
	if err != nil || total <= limit || old < limit/8 {
		return err
	}
	_, err = t.prune(ctx, before, total-limit+limit/8)
	return err
}
