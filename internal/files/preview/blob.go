package preview

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A preview keeps each content once, under its hash. Every use checks that.

// saveBlob copies a file of dir into blobs.
func saveBlob(blobs string, dir folder, name string, e entry, durable bool) error {
	from, err := dir.open(name)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.CreateTemp(blobs, "part-")
	if err != nil {
		return err
	}
	if err = copyFile(to, from, name, e); err == nil && durable {
		err = to.Sync()
	}
	if err = errors.Join(err, to.Close()); err == nil {
		err = os.Rename(to.Name(), filepath.Join(blobs, e.Sum))
	}
	if err != nil {
		_ = os.Remove(to.Name())
	}
	return err
}

// linkBlob saves a file that is about to go without copying it, if it can.
func linkBlob(blobs, path string, info fs.FileInfo, e entry) bool {
	blob := filepath.Join(blobs, e.Sum)
	if !hasOneName(info) || e.Mode&0o400 == 0 || os.Link(path, blob) != nil {
		return false
	}
	// The path may have led elsewhere by now.
	if linked, err := os.Lstat(blob); err != nil || !os.SameFile(linked, info) {
		_ = os.Remove(blob)
		return false
	}
	return true
}

func (k *kept) openBlob(e entry) (file *os.File, err error) {
	for _, dir := range []string{blobsDir, undoDir} {
		if file, err = os.Open(filepath.Join(k.dir, dir, e.Sum)); err == nil {
			break
		}
	}
	return file, err
}

// hasBlob reports whether a content is kept whole, as it may soon be the only copy. It removes one that is damaged.
func (k *kept) hasBlob(e entry, durable bool) bool {
	blob, err := k.openBlob(e)
	if err != nil {
		return false
	}
	err = copyContent(io.Discard, blob, e.Sum, e)
	if err == nil && durable {
		_ = blob.Sync() // not every system can for a file that is open for reading
	}
	if _ = blob.Close(); errors.Is(err, filetree.ErrChanged) {
		_ = os.Remove(blob.Name())
	}
	return err == nil
}

func (k *kept) readBlob(to *os.File, name string, e entry) error {
	from, err := k.openBlob(e)
	if err != nil {
		return err
	}
	defer from.Close()
	return copyFile(to, from, name, e)
}
