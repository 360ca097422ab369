package trail

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// box returns the cipher for offers. Its key lies in the state folder, so it
// guards a copy of the database and not the folder.
func (t *Trail) box() (cipher.AEAD, error) {
	const keySize = 32
	path := filepath.Join(t.db.dir, "offers.key")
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
