package trail

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/hex"
	"encoding/json"
	"errors"
	"time"
)

// A Token lets its bearer act for a tenant.
type Token struct {
	ID      string    `json:"id"`
	Tenant  string    `json:"tenant"`
	Role    string    `json:"role"`
	Name    string    `json:"name"`
	By      string    `json:"by"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	Revoked time.Time `json:"revoked,omitzero"`
}

// ErrNoToken means that a token or a session is unknown or has ended.
var ErrNoToken = errors.New("no such token")

// A tokenEvent pins a token's row, as it was made or revoked.
type tokenEvent struct {
	Token  Token  `json:"token"`
	Digest string `json:"digest"`
	By     string `json:"by"`
}

func tokenPin(id string) string { return "token " + id }

func tokenDigest(hash string, body []byte) string { return digest(append([]byte(hash+"\n"), body...)) }

func (t *Trail) tokenPins(tx *txn, pins map[string]string) error {
	return tx.each(func(rows *sql.Rows) error {
		var id, hash string
		var body []byte
		err := rows.Scan(&id, &hash, &body)
		pins[tokenPin(id)] = tokenDigest(hash, body)
		return err
	}, "SELECT id, hash, body FROM tokens WHERE tenant = ?", t.options.Tenant)
}

func newSecret() (secret, hash string) {
	var random [32]byte
	_, _ = rand.Read(random[:]) // documented never to fail
	secret = "cordon_" + hex.EncodeToString(random[:])
	return secret, digest([]byte(secret))
}

// CreateToken makes a token for t's tenant, with the Role, Name, By and Expires given.
// Only a hash of the secret is stored.
func (t *Trail) CreateToken(ctx context.Context, token Token) (made Token, secret string, err error) {
	token.ID = NewID()
	token.Tenant = t.options.Tenant
	token.Created = time.Now().UTC()
	token.Expires = token.Expires.UTC()
	token.Revoked = time.Time{}
	secret, hash := newSecret()
	if err := t.write(ctx, func(tx *txn) error { return t.saveToken(tx, token, hash, token.By) }); err != nil {
		return Token{}, "", err
	}
	return token, secret, nil
}

func (t *Trail) saveToken(tx *txn, token Token, hash, by string) error {
	body, err := json.Marshal(token)
	if err != nil {
		return err
	}
	const upsert = "INSERT INTO tokens VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET body = excluded.body"
	if err := tx.exec(upsert, token.ID, token.Tenant, hash, string(body)); err != nil {
		return err
	}
	return t.append(tx, kindToken, "", tokenEvent{token, tokenDigest(hash, body), by})
}

// tokens returns those that a clause selects.
func tokens(tx *txn, clause string, args ...any) ([]Token, error) {
	all := []Token{}
	err := tx.each(func(rows *sql.Rows) error {
		var token Token
		var body []byte
		// The columns win, as they say which chain must pin the row.
		var id, tenant string
		err := errors.Join(rows.Scan(&id, &tenant, &body), json.Unmarshal(body, &token))
		token.ID, token.Tenant = id, tenant
		all = append(all, token)
		return err
	}, "SELECT id, tenant, body FROM tokens "+clause, args...)
	return all, err
}

// Tokens returns the tokens of t's tenant or of all, ended ones too, oldest first.
func (t *Trail) Tokens(ctx context.Context, allTenants bool) (all []Token, err error) {
	err = t.read(ctx, func(tx *txn) error {
		all, err = tokens(tx, "WHERE tenant = ? OR ? ORDER BY rowid", t.options.Tenant, allTenants)
		return err
	})
	return all, err
}

// RevokeToken ends a token of t's tenant, and so its sessions. One that is revoked stays as it is.
func (t *Trail) RevokeToken(ctx context.Context, id, by string) (token Token, err error) {
	err = t.write(ctx, func(tx *txn) error {
		found, err := tokens(tx, "WHERE id = ? AND tenant = ?", id, t.options.Tenant)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return ErrNoToken
		}
		token = found[0]
		if !token.Revoked.IsZero() {
			return nil
		}
		var hash string
		if err := tx.row("SELECT hash FROM tokens WHERE id = ?", id).Scan(&hash); err != nil {
			return err
		}
		token.Revoked = time.Now().UTC()
		return t.saveToken(tx, token, hash, by)
	})
	return token, err
}

// Authenticate returns the token with this secret, of any tenant, or [ErrNoToken].
func (t *Trail) Authenticate(ctx context.Context, secret string) (token Token, err error) {
	err = t.read(ctx, func(tx *txn) error {
		token, err = liveToken(tx, "WHERE hash = ?", digest([]byte(secret)))
		return err
	})
	return token, err
}

func liveToken(tx *txn, clause string, args ...any) (Token, error) {
	found, err := tokens(tx, clause, args...)
	if err != nil {
		return Token{}, err
	}
	if len(found) != 1 || found[0].ended() {
		return Token{}, ErrNoToken
	}
	return found[0], nil
}

// ended reports whether the token was revoked or has expired.
func (token Token) ended() bool {
	if !token.Revoked.IsZero() {
		return true
	}
	return !token.Expires.IsZero() && !time.Now().Before(token.Expires)
}
