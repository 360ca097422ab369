package trail

import (
	"context"
	"time"
)

// sessionsPerToken is how many a token can have. The oldest makes way for a new one.
const sessionsPerToken = 32

// StartSession returns a secret that stands for a token, of any tenant, until a time.
// Only its hash is stored.
func (t *Trail) StartSession(ctx context.Context, tokenID string, until time.Time) (secret string, err error) {
	const dropOldest = `DELETE FROM sessions WHERE token = ?2 AND hash NOT IN
		(SELECT hash FROM sessions WHERE token = ?2 AND expires > ?1 ORDER BY rowid DESC LIMIT ?3)`
	secret, hash := newSecret()
	err = t.write(ctx, func(tx *txn) error {
		if _, err := liveToken(tx, "WHERE id = ?", tokenID); err != nil {
			return err
		}
		if err := tx.exec(dropOldest, time.Now().UnixMilli(), tokenID, sessionsPerToken-1); err != nil {
			return err
		}
		return tx.exec("INSERT INTO sessions VALUES (?, ?, ?)", hash, tokenID, until.UnixMilli())
	})
	if err != nil {
		return "", err
	}
	return secret, nil
}

// Session returns a session's token, or [ErrNoToken] once either has ended.
func (t *Trail) Session(ctx context.Context, secret string) (token Token, err error) {
	err = t.read(ctx, func(tx *txn) error {
		token, err = liveToken(tx, "WHERE id = (SELECT token FROM sessions WHERE hash = ? AND expires > ?)",
			digest([]byte(secret)), time.Now().UnixMilli())
		return err
	})
	return token, err
}

// EndSession ends a session, if there is one with this secret.
func (t *Trail) EndSession(ctx context.Context, secret string) error {
	return t.write(ctx, func(tx *txn) error {
		return tx.exec("DELETE FROM sessions WHERE hash = ?", digest([]byte(secret)))
	})
}
