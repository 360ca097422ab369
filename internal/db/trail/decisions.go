package trail

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"time"
)

// A Decision is an answer to a request, or the revocation of a standing grant.
type Decision struct {
	Time time.Time
	// Run is the run that was blocked, and is empty for a revocation.
	Run      string
	Approval Approval
	// Revokes is the ID of a standing grant, which is that of the request whose answer made it.
	Revokes string
}

// Decisions returns the answers about a workspace's runs and the revocations of all workspaces, oldest first.
func (t *Trail) Decisions(ctx context.Context, workspace string) (decisions []Decision, err error) {
	const query = `SELECT time, kind, run, body FROM events WHERE tenant = ?1
		AND (kind = ?2 OR kind = ?3 AND run IN (SELECT id FROM runs WHERE tenant = ?1 AND workspace = ?4)) ORDER BY seq`
	err = t.read(ctx, func(tx *txn) error {
		decisions = nil
		return tx.each(func(rows *sql.Rows) error {
			var e event
			if err := rows.Scan(&e.Time, &e.Kind, &e.Run, (*[]byte)(&e.Body)); err != nil {
				return err
			}
			decision, err := e.decision()
			if len(decision.Approval.Standing) == 0 { // or nobody decided anything new
				decisions = append(decisions, decision)
			}
			return err
		}, query, t.options.Tenant, kindRevoke, kindApproval, asRecorded(workspace))
	})
	return decisions, err
}

func (e *event) decision() (Decision, error) {
	at, timeErr := time.Parse(timeLayout, e.Time)
	d := Decision{Time: at, Run: e.Run}
	if e.Kind == kindApproval {
		err := json.Unmarshal(e.Body, &d.Approval)
		return d, errors.Join(timeErr, err)
	}
	var revoked standingEvent
	err := json.Unmarshal(e.Body, &revoked)
	d.Revokes = revoked.ID
	return d, errors.Join(timeErr, err)
}
