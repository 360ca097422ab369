package trail

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cordon-run/cordon/internal/filelock"
)

// ErrNotWaiting means that a request was answered, has expired or was never made.
var ErrNotWaiting = errors.New("the request is not waiting")

// A Waiting is a request that is in the store for as long as its process wants
// the answer.
type Waiting struct {
	id    string
	trail *Trail
	lock  *os.File
}

// Wait stores a request. A person must see the real command, so its payload is
// encrypted as an offer's is.
func (t *Trail) Wait(ctx context.Context, id string, request Offer) (*Waiting, error) {
	lock, err := t.hold(id)
	if err != nil {
		return nil, err
	}
	err = t.write(ctx, func(tx *sql.Tx) error {
		box, err := t.box()
		if err != nil {
			return err
		}
		// Left by processes that were killed.
		if _, err := tx.ExecContext(ctx, "DELETE FROM requests WHERE expires <= ?", time.Now().Add(-time.Hour).UnixMilli()); err != nil {
			return err
		}
		expires := request.Expires.UnixMilli()
		_, err = tx.ExecContext(ctx, "INSERT INTO requests VALUES (?, ?, ?, ?, NULL)",
			id, t.options.Tenant, expires, box.Seal(nil, nil, request.Payload, t.binding(id, expires)))
		return err
	})
	if err != nil {
		filelock.Remove(lock)
		return nil, err
	}
	return &Waiting{id: id, trail: t, lock: lock}, nil
}

// Answer returns nil while there is none.
func (w *Waiting) Answer(ctx context.Context) (answer *Approval, err error) {
	err = w.trail.read(ctx, func(tx *sql.Tx) error {
		var body []byte
		if err := tx.QueryRowContext(ctx, "SELECT answer FROM requests WHERE id = ?", w.id).Scan(&body); err != nil || body == nil {
			return err
		}
		return json.Unmarshal(body, &answer)
	})
	return answer, err
}

// Close takes the request out of the store.
func (w *Waiting) Close(ctx context.Context) {
	filelock.Remove(w.lock)
	// With no lock a row counts as gone.
	_ = w.trail.write(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "DELETE FROM requests WHERE id = ?", w.id)
		return err
	})
}

// Requests returns the payloads of the requests that wait, oldest first.
func (t *Trail) Requests(ctx context.Context) (payloads [][]byte, err error) {
	err = t.read(ctx, func(tx *sql.Tx) error {
		return each(ctx, tx, func(rows *sql.Rows) error {
			var id string
			var expires int64
			var sealed []byte
			if err := rows.Scan(&id, &expires, &sealed); err != nil || !filelock.Held(t.lockPath(id)) {
				return err
			}
			box, err := t.box()
			if err != nil {
				return err
			}
			payload, err := box.Open(nil, nil, sealed, t.binding(id, expires))
			if err != nil {
				return fmt.Errorf("request %s was changed: %w", id, err)
			}
			payloads = append(payloads, payload)
			return nil
		}, "SELECT id, expires, sealed FROM requests WHERE tenant = ? AND answer IS NULL AND expires > ? ORDER BY rowid",
			t.options.Tenant, time.Now().UnixMilli())
	})
	return payloads, err
}

// Decide records the one answer that a request can have, and with it a standing
// grant if that is not nil. Only a no can come after the request's time.
func (t *Trail) Decide(ctx context.Context, run string, approval Approval, standing *Standing) error {
	body, err := json.Marshal(approval)
	if err != nil {
		return err
	}
	return t.write(ctx, func(tx *sql.Tx) error {
		updated, err := tx.ExecContext(ctx, "UPDATE requests SET answer = ? WHERE id = ? AND tenant = ? AND answer IS NULL AND (NOT ? OR expires > ?)",
			string(body), approval.Request, t.options.Tenant, approval.Approved, time.Now().UnixMilli())
		if err != nil {
			return err
		}
		if n, err := updated.RowsAffected(); n != 1 {
			return errors.Join(ErrNotWaiting, err)
		}
		if err := t.append(ctx, tx, kindApproval, run, approval); err != nil || standing == nil {
			return err
		}
		return t.stand(ctx, tx, *standing)
	})
}
