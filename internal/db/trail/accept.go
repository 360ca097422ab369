package trail

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/cordon-run/cordon"
)

// keyLife is how long a key stands for its run.
const keyLife = 24 * time.Hour

// An Acceptance is a promise to run a request.
type Acceptance struct {
	// Key, if not empty, makes a repeated request run once. Digest is the caller's, to tell if it is the same.
	ID, Key, Digest string
	Request         Request
}

// An Accepted run shows as queued until it is begun, refused, cancelled or released.
type Accepted struct {
	trail *Trail
	hold  *hold
}

// Accept records a run as queued, durably. If the tenant has used the key in the last 24
// hours it records nothing, and returns the ID and the Digest of that earlier acceptance.
func (t *Trail) Accept(ctx context.Context, a Acceptance) (held *Accepted, earlier Acceptance, err error) {
	h, err := t.hold(a.ID)
	if err != nil {
		return nil, Acceptance{}, err
	}
	err = t.write(ctx, func(tx *txn) (err error) {
		if a.Key != "" {
			earlier, err = t.useKey(tx, a)
			if err != nil || earlier.Key != "" {
				return err
			}
		}
		if err := h.announce(tx); err != nil {
			return err
		}
		return t.enter(tx, kindAccept, a.ID, a.Request, a.Request, StatusQueued)
	})
	if err != nil {
		earlier = Acceptance{}
	} else if earlier.Key == "" {
		return &Accepted{t, h}, earlier, nil
	}
	h.release()
	return nil, earlier, err
}

// useKey returns the acceptance that has the key, or else gives the key to this one.
func (t *Trail) useKey(tx *txn, a Acceptance) (Acceptance, error) {
	now := time.Now()
	err := tx.exec("DELETE FROM run_keys WHERE tenant = ? AND expires <= ?", t.options.Tenant, now.UnixMilli())
	if err != nil {
		return Acceptance{}, err
	}
	hash := digest([]byte(a.Key))
	earlier := Acceptance{Key: a.Key}
	err = tx.row("SELECT run, digest FROM run_keys WHERE tenant = ? AND hash = ?", t.options.Tenant, hash).
		Scan(&earlier.ID, &earlier.Digest)
	if !errors.Is(err, sql.ErrNoRows) {
		return earlier, err
	}
	return Acceptance{}, tx.exec("INSERT INTO run_keys VALUES (?, ?, ?, ?, ?)",
		t.options.Tenant, hash, now.Add(keyLife).UnixMilli(), a.ID, a.Digest)
}

// Release lets go of the run. If it is still queued it shows as interrupted. It can be called again.
func (a *Accepted) Release() {
	a.hold.release()
	db := a.trail.db
	if db.dialect == nil {
		return
	}
	// A server would learn of it only with the next renewal.
	wasSettled := a.hold.claim.settled.Swap(true)
	if !wasSettled {
		db.renew(context.Background())
	}
}

// Cancel records that the run was cancelled before it started, and releases it.
// For a run that was begun or refused it only releases.
func (a *Accepted) Cancel(ctx context.Context) error {
	return a.trail.end(ctx, a.hold, StatusQueued, ending{status: cordon.StatusCanceled}, func(tx *txn) error {
		return a.trail.append(tx, kindCancel, a.hold.id, struct{}{})
	})
}

// Earlier returns the acceptance that a key stands for, with no ID if it stands for none.
func (t *Trail) Earlier(ctx context.Context, key string) (earlier Acceptance, err error) {
	err = t.read(ctx, func(tx *txn) error {
		return optional(tx.row("SELECT run, digest FROM run_keys WHERE tenant = ? AND hash = ? AND expires > ?",
			t.options.Tenant, digest([]byte(key)), time.Now().UnixMilli()).Scan(&earlier.ID, &earlier.Digest))
	})
	return earlier, err
}
