package trail

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/cordon-run/cordon/internal/base/bytejson"
)

// A SkillGrant is a row that an event pins. The runner knows what is in its body.
type SkillGrant struct {
	ID, Skill string
	Body      []byte
}

// A SkillEvent says what became of a skill's grant, or of a stored skill.
type SkillEvent struct {
	standingEvent
	Skill       string    `json:"skill"`
	Dir         string    `json:"dir,omitempty"`
	Script      string    `json:"script,omitempty"`
	SkillDigest string    `json:"skill_digest,omitempty"`
	Asks        any       `json:"asks,omitempty"`
	Expires     time.Time `json:"expires,omitzero"`
}

// GrantSkill stores a grant in place of those with the ids in replaces.
func (t *Trail) GrantSkill(ctx context.Context, g SkillGrant, by string, e SkillEvent, replaces []string) error {
	return t.write(ctx, func(tx *txn) error {
		for _, id := range replaces {
			if err := tx.exec("DELETE FROM skill_grants WHERE id = ? AND tenant = ?", id, t.options.Tenant); err != nil {
				return err
			}
			revoked := SkillEvent{standingEvent: standingEvent{ID: id, By: by}, Skill: g.Skill}
			if err := t.append(tx, kindRevoke, "", revoked); err != nil {
				return err
			}
		}
		return t.saveSkillGrant(tx, kindGrant, g, by, e)
	})
}

// RevokeSkill stores a grant that says that it is revoked, so that a refusal can say so too.
func (t *Trail) RevokeSkill(ctx context.Context, g SkillGrant, by string, e SkillEvent) error {
	return t.write(ctx, func(tx *txn) error {
		if err := tx.exec("DELETE FROM skill_grants WHERE id = ? AND tenant = ?", g.ID, t.options.Tenant); err != nil {
			return err
		}
		return t.saveSkillGrant(tx, kindRevoke, g, by, e)
	})
}

func (t *Trail) saveSkillGrant(tx *txn, kind string, g SkillGrant, by string, e SkillEvent) error {
	err := tx.exec("INSERT INTO skill_grants VALUES (?, ?, ?, ?)", g.ID, t.options.Tenant, g.Skill, string(g.Body))
	if err != nil {
		return err
	}
	e.standingEvent = standingEvent{ID: g.ID, Digest: digest(g.Body), By: by}
	return t.append(tx, kind, "", e)
}

// SkillGrants decodes the grants of one skill, or of all if it is "", oldest first.
func SkillGrants[T any](ctx context.Context, t *Trail, skill string) (grants []T, err error) {
	const query = "SELECT body FROM skill_grants WHERE tenant = ?1 AND (skill = ?2 OR ?2 = '') ORDER BY rowid"
	return querySkillGrants[T](ctx, t, query, t.options.Tenant, skill)
}

// EndingSkillGrants decodes the grants of each skill that has one which is revoked or can expire. Most have none.
func EndingSkillGrants[T any](ctx context.Context, t *Trail) ([]T, error) {
	const query = `SELECT body FROM skill_grants WHERE tenant = ?1 AND skill IN (SELECT skill FROM skill_grants
		WHERE tenant = ?1 AND (body LIKE '%"revoked":%' OR body LIKE '%"expires":%')) ORDER BY rowid`
	return querySkillGrants[T](ctx, t, query, t.options.Tenant)
}

func querySkillGrants[T any](ctx context.Context, t *Trail, query string, args ...any) (grants []T, err error) {
	err = t.read(ctx, func(tx *txn) error {
		return tx.each(func(rows *sql.Rows) error {
			var body []byte
			var grant T
			err := errors.Join(rows.Scan(&body), bytejson.Unmarshal(body, &grant))
			grants = append(grants, grant)
			return err
		}, query, args...)
	})
	return grants, err
}
