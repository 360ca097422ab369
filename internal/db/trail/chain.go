package trail

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"time"
)

// The kinds of event.
const (
	kindAccept   = "accept"
	kindCancel   = "cancel"
	kindToken    = "token"
	kindStart    = "start"
	kindOutcome  = "outcome"
	kindRefusal  = "refusal"
	kindFailure  = "failure"
	kindApproval = "approval"
	kindSpent    = "spent"
	kindTrust    = "trust"
	kindGrant    = "grant"
	kindRevoke   = "revoke"
	kindSandbox  = "sandbox"
	kindPreview  = "preview"
	kindPut      = "put"
	kindRemove   = "remove"
	kindPrune    = "prune"
)

// eventFormat is the version of an event's fields and of how they are hashed.
const eventFormat = 1

// timeLayout has a fixed width, so that times sort as text.
const timeLayout = "2006-01-02T15:04:05.000000Z"

// An event is one link of a tenant's chain, and one line of an export.
type event struct {
	Format int             `json:"format"`
	Tenant string          `json:"tenant"`
	Seq    int64           `json:"seq"`
	Time   string          `json:"time"`
	Kind   string          `json:"kind"`
	Run    string          `json:"run"`
	Body   json.RawMessage `json:"body"`
	Prev   string          `json:"prev"`
	Hash   string          `json:"hash"`
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (e *event) sum() string {
	return digest(fmt.Appendf(nil, "%d\n%s\n%d\n%s\n%s\n%s\n%s\n%s",
		eventFormat, e.Tenant, e.Seq, e.Time, e.Kind, e.Run, e.Prev, e.Body))
}

func (t *Trail) head(tx *txn) (seq int64, hash string, err error) {
	err = tx.row("SELECT seq, hash FROM heads WHERE tenant = ?", t.options.Tenant).Scan(&seq, &hash)
	return seq, hash, optional(err)
}

func (t *Trail) append(tx *txn, kind, run string, body any) error {
	_, err := t.appendAt(tx, time.Now(), kind, run, body)
	return err
}

// appendAt adds an event to the chain, and returns its number.
func (t *Trail) appendAt(tx *txn, now time.Time, kind, run string, body any) (seq int64, err error) {
	e := event{Tenant: t.options.Tenant, Time: now.UTC().Format(timeLayout), Kind: kind, Run: run}
	e.Body, err = json.Marshal(body)
	if err != nil {
		return 0, err
	}
	e.Seq, e.Prev, err = t.head(tx)
	if err != nil {
		return 0, err
	}
	e.Seq++
	e.Hash = e.sum()
	if err := tx.exec("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
		e.Tenant, e.Seq, e.Time, e.Kind, e.Run, string(e.Body), e.Prev, e.Hash); err != nil {
		return 0, err
	}
	const moveHead = `INSERT INTO heads VALUES (?, ?, ?)
		ON CONFLICT (tenant) DO UPDATE SET seq = excluded.seq, hash = excluded.hash`
	return e.Seq, tx.exec(moveHead, e.Tenant, e.Seq, e.Hash)
}

// events visits the tenant's events in order: all of them, or those of one run.
// It reads a page at a time, as a connection to a server takes no query while it gives rows.
func (t *Trail) events(tx *txn, run string, visit func(*event) error) error {
	const size = 256
	from, args := "WHERE", []any{}
	if run != "" {
		from, args = "INDEXED BY events_by_run WHERE run = ? AND", []any{run}
	}
	query := fmt.Sprintf(`SELECT seq, time, kind, run, body, prev, hash FROM events
		%s tenant = ? AND seq > ? ORDER BY seq LIMIT %d`, from, size)
	for after := int64(math.MinInt64); ; {
		var page []event
		if err := tx.each(func(rows *sql.Rows) error {
			e := event{Format: eventFormat, Tenant: t.options.Tenant}
			err := rows.Scan(&e.Seq, &e.Time, &e.Kind, &e.Run, (*[]byte)(&e.Body), &e.Prev, &e.Hash)
			page = append(page, e)
			after = e.Seq
			return err
		}, query, append(args, t.options.Tenant, after)...); err != nil {
			return err
		}
		for i := range page {
			if err := visit(&page[i]); err != nil {
				return err
			}
		}
		if len(page) < size {
			return nil
		}
	}
}

// Export writes the tenant's events as JSON Lines, oldest first.
func (t *Trail) Export(ctx context.Context, w io.Writer) error {
	encoder := json.NewEncoder(w)
	return t.readSynced(ctx, func(tx *txn) error {
		return t.events(tx, "", func(e *event) error {
			// A damaged event is still evidence, so it goes out as a string.
			if !json.Valid(e.Body) {
				e.Body, _ = json.Marshal(string(e.Body))
			}
			return encoder.Encode(e)
		})
	})
}
