package store

import (
	"context"
	"database/sql"
)

type trusting struct {
	Path   string `json:"path"`
	Digest string `json:"digest"`
}

// Trust pins the content of the policy file at path, in place of any earlier
// pin. Nil content takes the trust away.
func (s *Store) Trust(ctx context.Context, path string, content []byte) error {
	pin := trusting{Path: path}
	if content != nil {
		pin.Digest = digest(content)
	}
	return s.write(ctx, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, "INSERT OR REPLACE INTO trusted VALUES (?, ?, ?)", s.options.Tenant, path, pin.Digest); err != nil {
			return err
		}
		return s.append(ctx, tx, kindTrust, "", pin)
	})
}

// Trusted reports whether this content is what was pinned for path.
func (s *Store) Trusted(ctx context.Context, path string, content []byte) (bool, error) {
	var pinned string
	err := s.read(ctx, func(tx *sql.Tx) error {
		return optional(tx.QueryRowContext(ctx, "SELECT digest FROM trusted WHERE tenant = ? AND path = ?", s.options.Tenant, path).Scan(&pinned))
	})
	return pinned == digest(content), err
}
