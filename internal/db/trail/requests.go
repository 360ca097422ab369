package trail

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// ErrNotWaiting means that a request was answered, has expired or was never made.
var ErrNotWaiting = errors.New("the request is not waiting")

// A Waiting is a request that is in the store for as long as its process wants
// the answer.
type Waiting struct {
	id    string
	trail *Trail
	hold  *hold
	// request is kept to store it again.
	request Offer
}

// Wait stores a request. A person must see the real command, so its payload is
// encrypted as an offer's is.
func (t *Trail) Wait(ctx context.Context, id string, request Offer) (*Waiting, error) {
	hold, err := t.hold(id)
	if err != nil {
		return nil, err
	}
	w := &Waiting{id: id, trail: t, hold: hold, request: request}
	if err := t.write(ctx, w.store); err != nil {
		hold.release()
		return nil, err
	}
	return w, nil
}

func (w *Waiting) store(tx *txn) error {
	t := w.trail
	box, err := t.box()
	if err != nil {
		return err
	}
	if err := w.hold.announce(tx); err != nil {
		return err
	}
	// Left by processes that were killed.
	stale := time.Now().Add(-time.Hour).UnixMilli()
	if err := tx.exec("DELETE FROM requests WHERE tenant = ? AND expires <= ?", t.options.Tenant, stale); err != nil {
		return err
	}
	expires := w.request.Expires.UnixMilli()
	return tx.exec("INSERT INTO requests VALUES (?, ?, ?, ?, NULL)",
		w.id, t.options.Tenant, expires, box.Seal(nil, nil, w.request.Payload, t.binding(w.id, expires)))
}

// Answer returns nil while there is none.
func (w *Waiting) Answer(ctx context.Context) (answer *Approval, err error) {
	err = w.trail.read(ctx, func(tx *txn) error {
		var body []byte
		row := tx.row("SELECT answer FROM requests WHERE id = ? AND tenant = ?", w.id, w.trail.options.Tenant)
		if err := row.Scan(&body); err != nil || body == nil {
			return err
		}
		return json.Unmarshal(body, &answer)
	})
	// The state directory was deleted or replaced, and a person must still be able to answer.
	if errors.Is(err, sql.ErrNoRows) && !w.trail.OnServer() {
		err = w.trail.write(ctx, w.store)
	}
	return answer, err
}

// Close takes the request out of the store.
func (w *Waiting) Close(ctx context.Context) {
	w.hold.release()
	// With no hold a row counts as gone.
	_ = w.trail.write(ctx, func(tx *txn) error {
		return tx.exec("DELETE FROM requests WHERE id = ? AND tenant = ?", w.id, w.trail.options.Tenant)
	})
}

// Requests returns the payloads of the requests that wait, oldest first.
func (t *Trail) Requests(ctx context.Context) (payloads [][]byte, err error) {
	const query = "SELECT id FROM requests WHERE tenant = ? AND answer IS NULL AND expires > ? ORDER BY rowid"
	err = t.read(ctx, func(tx *txn) error {
		ids, err := tx.strings(query, t.options.Tenant, time.Now().UnixMilli())
		if err != nil {
			return err
		}
		ids, err = t.whereHeld(tx, ids, true, 0)
		if err != nil {
			return err
		}
		for _, id := range ids {
			payload, err := t.openRequest(tx, id)
			if err != nil {
				return err
			}
			payloads = append(payloads, payload)
		}
		return nil
	})
	return payloads, err
}

func (t *Trail) openRequest(tx *txn, id string) ([]byte, error) {
	var expires int64
	var sealed []byte
	row := tx.row("SELECT expires, sealed FROM requests WHERE id = ? AND tenant = ?", id, t.options.Tenant)
	if err := row.Scan(&expires, &sealed); err != nil {
		return nil, err
	}
	box, err := t.box()
	if err != nil {
		return nil, err
	}
	payload, err := box.Open(nil, nil, sealed, t.binding(id, expires))
	if err != nil {
		return nil, fmt.Errorf("request %s was changed: %w", id, err)
	}
	return payload, nil
}

// Decide records the one answer that a request can have, and with it a standing
// grant if that is not nil. Only a no can come after the request's time.
func (t *Trail) Decide(ctx context.Context, run string, approval Approval, standing *Standing) error {
	body, err := json.Marshal(approval)
	if err != nil {
		return err
	}
	return t.write(ctx, func(tx *txn) error {
		const answer = `UPDATE requests SET answer = ?
			WHERE id = ? AND tenant = ? AND answer IS NULL AND (NOT ? OR expires > ?)`
		err := tx.one(ErrNotWaiting, answer,
			string(body), approval.Request, t.options.Tenant, approval.Approved, time.Now().UnixMilli())
		if err != nil {
			return err
		}
		if err := t.append(tx, kindApproval, run, approval); err != nil || standing == nil {
			return err
		}
		return t.saveStanding(tx, *standing)
	})
}
