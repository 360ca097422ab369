package trail

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"
)

// An Offer is what it takes to run a command once more. That includes its
// secrets, so it is stored encrypted, and only until it is used or has expired.
type Offer struct {
	Payload []byte
	Expires time.Time
}

// ErrNoOffer means that a run's offer is used, has expired or was never made.
var ErrNoOffer = errors.New("the run has no elevation on offer")

type spending struct {
	By string `json:"by"`
}

// Offer returns the open offer of a run, or [ErrNoOffer].
func (t *Trail) Offer(ctx context.Context, run string) (Offer, error) {
	var sealed []byte
	var expires int64
	err := t.read(ctx, func(tx *txn) error {
		return tx.row("SELECT sealed, expires FROM offers WHERE run = ? AND tenant = ? AND expires > ?",
			run, t.options.Tenant, time.Now().UnixMilli()).Scan(&sealed, &expires)
	})
	if errors.Is(err, sql.ErrNoRows) {
		return Offer{}, ErrNoOffer
	}
	if err != nil {
		return Offer{}, err
	}
	box, err := t.box()
	if err != nil {
		return Offer{}, err
	}
	payload, err := box.Open(nil, nil, sealed, t.binding(run, expires))
	if err != nil {
		return Offer{}, fmt.Errorf("the offer of run %s was changed: %w", run, err)
	}
	return Offer{Payload: payload, Expires: time.UnixMilli(expires)}, nil
}

func (t *Trail) binding(run string, expires int64) []byte {
	return fmt.Appendf(nil, "%s\n%s\n%d", t.options.Tenant, run, expires)
}

func (t *Trail) saveOffer(tx *txn, run string, offer Offer) error {
	box, err := t.box()
	if err != nil {
		return err
	}
	err = tx.exec("DELETE FROM offers WHERE tenant = ? AND expires <= ?", t.options.Tenant, time.Now().UnixMilli())
	if err != nil {
		return err
	}
	expires := offer.Expires.UnixMilli()
	return tx.exec("INSERT INTO offers VALUES (?, ?, ?, ?)",
		run, t.options.Tenant, expires, box.Seal(nil, nil, offer.Payload, t.binding(run, expires)))
}

func (t *Trail) spend(tx *txn, run, by string) error {
	if err := tx.one(ErrNoOffer, "DELETE FROM offers WHERE run = ? AND tenant = ? AND expires > ?",
		run, t.options.Tenant, time.Now().UnixMilli()); err != nil {
		return err
	}
	return t.append(tx, kindSpent, run, spending{by})
}
