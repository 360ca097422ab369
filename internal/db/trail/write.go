package trail

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// A queue has the writes of one process that would contend for one lock. Those
// that gather during a commit share the next, and so its sync.
type queue struct {
	mu      sync.Mutex
	waiting []*write
	busy    bool
}

type write struct {
	ctx    context.Context
	change func(tx *txn) error
	// synced is false for a write that a power failure may take back.
	synced bool
	err    error
	done   chan struct{}
}

// write runs change in a transaction that is on disk when it returns.
func (t *Trail) write(ctx context.Context, change func(tx *txn) error) error {
	return t.submit(ctx, true, change)
}

// submit runs change in a transaction that is committed when it returns.
func (t *Trail) submit(ctx context.Context, synced bool, change func(tx *txn) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	q, w := t.queue(), &write{ctx: ctx, change: change, synced: synced, done: make(chan struct{})}
	q.mu.Lock()
	first := !q.busy
	q.busy = true
	if !first {
		q.waiting = append(q.waiting, w)
	}
	q.mu.Unlock()
	if first {
		t.commit(q, []*write{w})
	}
	select {
	case <-w.done:
	case <-ctx.Done():
		if q.withdraw(w) {
			return ctx.Err()
		}
		<-w.done
	}
	return w.err
}

// outageTimeout is how long the end of a run waits for a server to come back.
const outageTimeout = 2 * time.Minute

// persist is submit through an outage. A commit whose answer was lost may have
// happened, so change must do nothing the second time.
func (t *Trail) persist(ctx context.Context, synced bool, change func(tx *txn) error) error {
	return t.throughOutage(ctx, func() error { return t.submit(ctx, synced, change) })
}

func (t *Trail) throughOutage(ctx context.Context, try func() error) error {
	deadline := time.Now().Add(outageTimeout)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := try()
		if !t.db.isOutage(err) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(pause):
		}
	}
}

// isOutage reports whether err comes from a database server that may be back soon.
func (d *database) isOutage(err error) bool {
	if err == nil || errors.Is(err, ErrNoRun) {
		return false
	}
	return d.dialect != nil && d.dialect.Passing(err)
}

// queue returns the tenant's on a server. A file has one lock for all.
func (t *Trail) queue() *queue {
	lock := ""
	if t.db.dialect != nil {
		lock = t.options.Tenant
	}
	q, _ := t.db.queues.LoadOrStore(lock, &queue{})
	return q.(*queue)
}

func (q *queue) withdraw(w *write) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	before := len(q.waiting)
	q.waiting = slices.DeleteFunc(q.waiting, func(other *write) bool { return other == w })
	return len(q.waiting) < before
}

// commit writes a batch, and then starts on the next.
func (t *Trail) commit(q *queue, batch []*write) {
	ctx := batch[0].ctx
	// A commit on a server that is cut short may or may not have happened.
	if len(batch) > 1 || t.db.dialect != nil {
		ctx = context.WithoutCancel(ctx)
	}
	p := writingUnsynced
	if slices.ContainsFunc(batch, func(w *write) bool { return w.synced }) {
		p = writing
	}
	err := t.db.transact(ctx, p, func(tx *txn) error {
		if tx.dialect != nil {
			if err := tx.dialect.Lock(tx.ctx, tx.tx, t.options.Tenant); err != nil {
				return err
			}
		}
		return apply(tx, batch)
	})
	for _, w := range batch {
		// A write's own error may rest on an earlier one's change, so it counts only if that was kept.
		w.err = cmp.Or(err, w.err)
		close(w.done)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.busy = len(q.waiting) > 0
	if q.busy {
		go t.commit(q, q.waiting)
		q.waiting = nil
	}
}

// apply undoes a change that fails, and keeps the others.
func apply(tx *txn, batch []*write) error {
	if len(batch) == 1 {
		return batch[0].change(tx)
	}
	for _, w := range batch {
		if err := tx.exec("SAVEPOINT change"); err != nil {
			return err
		}
		w.err = w.change(tx)
		if w.err != nil {
			if err := tx.exec("ROLLBACK TO change"); err != nil {
				return err
			}
		}
		if err := tx.exec("RELEASE change"); err != nil {
			return err
		}
	}
	return nil
}
