package trail

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// An Offer is what it takes to run a command once more. That includes its
// secrets, so it is stored encrypted, and only until it is used or has expired.
type Offer struct {
	Payload []byte
	Expires time.Time
}

// ErrNoOffer means that a run's offer is used, has expired or was never made.
var ErrNoOffer = errors.New("the run has no elevation on offer")

type spending struct {
	By string `json:"by"`
}

// Offer returns the open offer of a run, or [ErrNoOffer].
func (t *Trail) Offer(ctx context.Context, run string) (Offer, error) {
	var sealed []byte
	var expires int64
	err := t.read(ctx, func(tx *sql.Tx) error {
		return tx.QueryRowContext(ctx, "SELECT sealed, expires FROM offers WHERE run = ? AND tenant = ? AND expires > ?",
			run, t.options.Tenant, time.Now().UnixMilli()).Scan(&sealed, &expires)
	})
	if errors.Is(err, sql.ErrNoRows) {
		return Offer{}, ErrNoOffer
	}
	if err != nil {
		return Offer{}, err
	}
	box, err := t.box()
	if err != nil {
		return Offer{}, err
	}
	payload, err := box.Open(nil, nil, sealed, t.binding(run, expires))
	if err != nil {
		return Offer{}, fmt.Errorf("the offer of run %s was changed: %w", run, err)
	}
	return Offer{Payload: payload, Expires: time.UnixMilli(expires)}, nil
}

func (t *Trail) binding(run string, expires int64) []byte {
	return fmt.Appendf(nil, "%s\n%s\n%d", t.options.Tenant, run, expires)
}

func (t *Trail) saveOffer(ctx context.Context, tx *sql.Tx, run string, offer Offer) error {
	box, err := t.box()
	if err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "DELETE FROM offers WHERE expires <= ?", time.Now().UnixMilli()); err != nil {
		return err
	}
	expires := offer.Expires.UnixMilli()
	_, err = tx.ExecContext(ctx, "INSERT INTO offers VALUES (?, ?, ?, ?)",
		run, t.options.Tenant, expires, box.Seal(nil, nil, offer.Payload, t.binding(run, expires)))
	return err
}

func (t *Trail) spend(ctx context.Context, tx *sql.Tx, run, by string) error {
	deleted, err := tx.ExecContext(ctx, "DELETE FROM offers WHERE run = ? AND tenant = ? AND expires > ?",
		run, t.options.Tenant, time.Now().UnixMilli())
	if err != nil {
		return err
	}
	if n, err := deleted.RowsAffected(); n != 1 {
		return errors.Join(ErrNoOffer, err)
	}
	return t.append(ctx, tx, kindSpent, run, spending{by})
}

// box returns the cipher for offers. Its key lies beside the database, so it
// guards a copy of the database and not the folder.
func (t *Trail) box() (cipher.AEAD, error) {
	const keySize = 32
	path := filepath.Join(t.dir, "offers.key")
	key, err := os.ReadFile(path)
	// A key is first needed inside a write transaction, so no two processes race here.
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(key) != keySize {
		key = make([]byte, keySize)
		_, _ = rand.Read(key) // documented never to fail
		err = os.WriteFile(path, key, 0o600)
	}
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}
