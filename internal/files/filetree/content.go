package filetree

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
)

// Content opens the content of a file's entry. Whoever reads it checks it against the entry.
type Content func(Entry) (io.ReadCloser, error)

// ErrChanged means that content is not what its entry says.
var ErrChanged = errors.New("it is not what was hashed")

// Copy copies a file's content, and fails with [ErrChanged] if that is not the entry's.
func Copy(to io.Writer, from io.Reader, e Entry) error {
	sum := sha256.New()
	n, err := io.Copy(io.MultiWriter(to, sum), io.LimitReader(from, e.Size))
	if err != nil {
		return err
	}
	if n != e.Size || hex.EncodeToString(sum.Sum(nil)) != e.Sum {
		return fmt.Errorf("%s: %w", e.Path, ErrChanged)
	}
	return nil
}

// WriteLike has write fill a new file, which is sparse if its source may be.
// A source that is a stream does not say where it had holes.
func WriteLike(to *os.File, source io.Reader, write func(io.Writer) error) error {
	if file, ok := source.(*os.File); ok {
		if info, err := file.Stat(); err != nil || !hasHoles(info) {
			return write(to)
		}
	}
	return writeSparse(to, write)
}

// copyToFile is Copy into a new file.
func copyToFile(to *os.File, from io.Reader, e Entry) error {
	return WriteLike(to, from, func(to io.Writer) error { return Copy(to, from, e) })
}
