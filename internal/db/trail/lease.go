package trail

import (
	"context"
	"time"
)

// On a server no kernel drops a dead process's locks. Each process has a lease
// there, and its holds count until that runs out.

// startRenewing is called with the holds locked.
func (d *database) startRenewing() {
	if d.holds.stop != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	d.holds.stop = func() {
		cancel()
		<-stopped
	}
	go func() {
		defer close(stopped)
		for ticks := time.Tick(d.dialect.Lease() / 5); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				d.renew(ctx)
			}
		}
	}()
}

func (d *database) stopRenewing() {
	d.holds.mu.Lock()
	stop := d.holds.stop
	d.holds.stop = nil
	d.holds.mu.Unlock()
	if stop != nil {
		stop()
		d.renew(context.Background())
	}
}

// renew tells the server all that is held now, so each time makes up for any that failed.
func (d *database) renew(ctx context.Context) {
	d.holds.mu.Lock()
	last, kept := d.holds.last, []int64{}
	for _, c := range d.holds.byName {
		kept = append(kept, c.number)
	}
	d.holds.mu.Unlock()
	// One connection that hangs must not cost the lease.
	ctx, cancel := context.WithTimeout(ctx, max(d.dialect.Lease()/3, time.Second))
	defer cancel()
	_ = d.transact(ctx, renewing, func(tx *txn) error {
		return d.dialect.Renew(tx.ctx, tx.tx, d.holds.holder, last, kept)
	})
}
