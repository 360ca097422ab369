package trail

import (
	"context"
	"time"
)

// Earlier returns the acceptance that a key stands for, with no ID if it stands for none.
func (t *Trail) Earlier(ctx context.Context, key string) (earlier Acceptance, err error) {
	err = t.read(ctx, func(tx *txn) error {
		return optional(tx.row("SELECT run, digest FROM run_keys WHERE tenant = ? AND hash = ? AND expires > ?",
			t.options.Tenant, digest([]byte(key)), time.Now().UnixMilli()).Scan(&earlier.ID, &earlier.Digest))
	})
	return earlier, err
}
