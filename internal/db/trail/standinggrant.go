package trail

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// Standing is runner.StandingGrant.
type Standing struct {
	// ID is that of the request whose answer made it.
	ID        string       `json:"id"`
	Workspace string       `json:"workspace"`
	Grant     cordon.Grant `json:"grant"`
	// Lifts is as the request showed it.
	Lifts   map[string]cordon.Rule `json:"lifts"`
	By      string                 `json:"by"`
	Time    time.Time              `json:"time"`
	Expires time.Time              `json:"expires"`
}

// A standingEvent pins a grant's row, or with no digest revokes it. The approval
// before it says what was granted.
type standingEvent struct {
	ID     string `json:"id"`
	Digest string `json:"digest,omitempty"`
	By     string `json:"by"`
}

// standingPin is a grant's key among the pins, which no path can be.
func standingPin(id string) string { return "grant " + id }

// marker exists for each workspace that has ever had a standing grant. A run in
// any other need not wait for the database before its boundary is built. A
// server has none: a shared directory may be slow to show a new file.
func (t *Trail) marker(workspace string) string {
	return filepath.Join(t.db.dir, "granted", digest([]byte(workspace)))
}

func (t *Trail) saveStanding(tx *txn, s Standing) error {
	body, err := bytejson.Marshal(s)
	if err != nil {
		return err
	}
	if t.db.dialect == nil {
		marker := t.marker(s.Workspace)
		if err := errors.Join(os.MkdirAll(filepath.Dir(marker), 0o700), os.WriteFile(marker, nil, 0o600)); err != nil {
			return err
		}
	}
	err = tx.exec("DELETE FROM grants WHERE tenant = ? AND expires <= ?", t.options.Tenant, time.Now().UnixMilli())
	if err != nil {
		return err
	}
	err = tx.exec("INSERT INTO grants VALUES (?, ?, ?, ?)", s.ID, t.options.Tenant, s.Expires.UnixMilli(), string(body))
	if err != nil {
		return err
	}
	return t.append(tx, kindGrant, "", standingEvent{ID: s.ID, Digest: digest(body), By: s.By})
}

// inForce reports whether the grant holds now in a workspace, or in any if that is "".
func (s Standing) inForce(workspace string) bool {
	return time.Now().Before(s.Expires) && (workspace == "" || s.Workspace == workspace)
}

// Standing returns the grants in force for a workspace, or for all if it is "", oldest first.
func (t *Trail) Standing(ctx context.Context, workspace string) (grants []Standing, err error) {
	if workspace != "" && t.db.dialect == nil && !paths.Exists(t.marker(workspace)) {
		return nil, nil
	}
	err = t.read(ctx, func(tx *txn) error {
		return tx.each(func(rows *sql.Rows) error {
			var body []byte
			var s Standing
			err := errors.Join(rows.Scan(&body), bytejson.Unmarshal(body, &s))
			if err == nil && s.inForce(workspace) {
				grants = append(grants, s)
			}
			return err
		}, "SELECT body FROM grants WHERE tenant = ? ORDER BY rowid", t.options.Tenant)
	})
	return grants, err
}

// Revoke ends a standing grant.
func (t *Trail) Revoke(ctx context.Context, id, by string) error {
	return t.write(ctx, func(tx *txn) error {
		if err := tx.exec("DELETE FROM grants WHERE id = ? AND tenant = ?", id, t.options.Tenant); err != nil {
			return err
		}
		return t.append(tx, kindRevoke, "", standingEvent{ID: id, By: by})
	})
}
