package trail

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
)

// The table runs has a row for each run, to find and count them by. What a run
// shows comes from its events.

var (
	errRecorded = errors.New("a run with this id is on record")
	errMovedOn  = errors.New("the run is not in that state")
)

// enter records an event that has a run's request: its first, or the next after its acceptance.
func (t *Trail) enter(tx *txn, kind, id string, body any, request Request, status cordon.Status) error {
	now := time.Now()
	seq, err := t.appendAt(tx, now, kind, id, body)
	if err != nil {
		return err
	}
	return tx.one(errRecorded, `INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, 0, ?, ?, '') ON CONFLICT (tenant, id) DO UPDATE
		SET status = excluded.status, failed = excluded.failed, workspace = excluded.workspace, command = excluded.command
		WHERE runs.status = 'queued' AND excluded.status <> 'queued'`,
		t.options.Tenant, now.UnixMicro(), seq, id, string(status), bit(status == StatusRefused),
		asRecorded(request.Workspace), searchable(request.Args))
}

// asRecorded returns s as it comes back from JSON.
func asRecorded(s string) string { return string([]rune(s)) }

// searchable returns the start of a command, with A to Z in lower case.
func searchable(args []string) string {
	const limit = 2048
	text := strings.Join(args, " ")
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r + 'a' - 'A'
		}
		return r
	}, text[:min(len(text), limit)])
}

func bit(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

type ending struct {
	status             cordon.Status
	failed, restricted bool
	// denials has a line for each: its op, target and rule as a JSON array.
	denials string
}

func endingOf(r cordon.Result) ending {
	var lines []string
	for _, d := range r.Denials {
		line, _ := json.Marshal([]string{string(d.Op), d.Target, string(d.Rule)})
		lines = append(lines, string(line)+"\n")
	}
	slices.Sort(lines)
	failed := r.Status != cordon.StatusCanceled && (r.Status != cordon.StatusExited || r.ExitCode != 0)
	return ending{r.Status, failed, r.Restricted, strings.Join(slices.Compact(lines), "")}
}

// end records a run's last event and releases it. A run that has left the status from gets none.
func (t *Trail) end(ctx context.Context, h *hold, from cordon.Status, e ending, record func(tx *txn) error) error {
	defer h.release()
	err := t.persist(ctx, true, func(tx *txn) error { return t.endIn(tx, h, from, e, record) })
	if err == nil {
		h.claim.settled.Store(true)
	}
	return err
}

func (t *Trail) endIn(tx *txn, h *hold, from cordon.Status, e ending, record func(tx *txn) error) error {
	err := tx.one(errMovedOn, endRun,
		string(e.status), bit(e.failed), bit(e.restricted), e.denials, t.options.Tenant, h.id, string(from))
	if err == nil {
		return record(tx)
	}
	if !errors.Is(err, errMovedOn) {
		return err
	}
	listed, err := t.listed(tx, h.id)
	if err == nil && !listed {
		return ErrNoRun // pruned while its lease had lapsed
	}
	return err
}

func (t *Trail) listed(tx *txn, id string) (bool, error) {
	ids, err := tx.strings("SELECT id FROM runs WHERE tenant = ? AND id = ?", t.options.Tenant, id)
	return len(ids) > 0, err
}

const statusOfRun = "SELECT status FROM runs WHERE tenant = ? AND id = ?"

const endRun = `UPDATE runs SET status = ?, failed = ?, restricted = ?, denials = ?
	WHERE tenant = ? AND id = ? AND status = ?`
