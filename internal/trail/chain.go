package trail

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// The kinds of event.
const (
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
	return digest(fmt.Appendf(nil, "%d\n%s\n%d\n%s\n%s\n%s\n%s\n%s", eventFormat, e.Tenant, e.Seq, e.Time, e.Kind, e.Run, e.Prev, e.Body))
}

func (t *Trail) head(ctx context.Context, tx *sql.Tx) (seq int64, hash string, err error) {
	err = tx.QueryRowContext(ctx, "SELECT seq, hash FROM heads WHERE tenant = ?", t.options.Tenant).Scan(&seq, &hash)
	return seq, hash, optional(err)
}

func (t *Trail) append(ctx context.Context, tx *sql.Tx, kind, run string, body any) (err error) {
	e := event{Tenant: t.options.Tenant, Time: time.Now().UTC().Format(timeLayout), Kind: kind, Run: run}
	if e.Body, err = json.Marshal(body); err != nil {
		return err
	}
	if e.Seq, e.Prev, err = t.head(ctx, tx); err != nil {
		return err
	}
	e.Seq++
	e.Hash = e.sum()
	if _, err := tx.ExecContext(ctx, "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
		e.Tenant, e.Seq, e.Time, e.Kind, e.Run, string(e.Body), e.Prev, e.Hash); err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, "INSERT OR REPLACE INTO heads VALUES (?, ?, ?)", e.Tenant, e.Seq, e.Hash)
	return err
}

// events visits the tenant's events in order: all of them, or those of one run.
func (t *Trail) events(ctx context.Context, tx *sql.Tx, run string, visit func(*event) error) error {
	const columns = "SELECT seq, time, kind, run, body, prev, hash FROM events "
	query, args := columns+"WHERE tenant = ? ORDER BY seq", []any{t.options.Tenant}
	if run != "" {
		query, args = columns+"INDEXED BY events_by_run WHERE tenant = ? AND run = ? ORDER BY seq", append(args, run)
	}
	return each(ctx, tx, func(rows *sql.Rows) error {
		e := event{Format: eventFormat, Tenant: t.options.Tenant}
		if err := rows.Scan(&e.Seq, &e.Time, &e.Kind, &e.Run, (*[]byte)(&e.Body), &e.Prev, &e.Hash); err != nil {
			return err
		}
		return visit(&e)
	}, query, args...)
}

// Export writes the tenant's events as JSON Lines, oldest first.
func (t *Trail) Export(ctx context.Context, w io.Writer) error {
	encoder := json.NewEncoder(w)
	return t.read(ctx, func(tx *sql.Tx) error {
		return t.events(ctx, tx, "", func(e *event) error {
			// A damaged event is still evidence, so it goes out as a string.
			if !json.Valid(e.Body) {
				e.Body, _ = json.Marshal(string(e.Body))
			}
			return encoder.Encode(e)
		})
	})
}
