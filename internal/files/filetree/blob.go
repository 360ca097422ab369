package filetree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
)

// A journal keeps each content once, as a blob that is named for its hash. Every use checks that.

func (j *Journal) blobsDir() string { return filepath.Join(j.Dir, blobsDir) }

// Create makes the journal's directory.
func (j *Journal) Create() error { return os.MkdirAll(j.blobsDir(), 0o700) }

// CopyContent keeps a copy of the file in dir that an entry describes.
func (j *Journal) CopyContent(dir Directory, e Entry) error {
	return saveBlob(j.blobsDir(), dir, path.Base(e.Path), e, false)
}

// TakeContent moves in the file that an entry describes, which must be on the journal's file system.
func (j *Journal) TakeContent(from string, e Entry) error {
	if err := os.Rename(from, filepath.Join(j.blobsDir(), e.Sum)); err != nil {
		return err
	}
	if e.Mode&ownerReads != 0 {
		return nil
	}
	// A copy and no chmod, as another name of the same file may not have been looked at yet.
	return InRoot(j.blobsDir(), func(blobs Directory) error { return saveBlob(j.blobsDir(), blobs, e.Sum, e, false) })
}

// OpenContent is the journal's [Content].
func (j *Journal) OpenContent(e Entry) (io.ReadCloser, error) {
	file, err := j.openBlob(e)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (j *Journal) openBlob(e Entry) (*os.File, error) {
	if file, err := os.Open(filepath.Join(j.blobsDir(), e.Sum)); err == nil {
		return file, nil
	}
	file, err := os.Open(filepath.Join(j.undoDir(), e.Sum))
	if borrowed := j.Borrowed[e.Sum]; err != nil && borrowed != "" {
		return os.Open(borrowed)
	}
	return file, err
}

// hasBlob reports whether a content is kept whole, as it may soon be the only copy. It removes one that is damaged.
func (j *Journal) hasBlob(e Entry, durable bool) bool {
	blob, err := j.openBlob(e)
	if err != nil {
		return false
	}
	err = Copy(io.Discard, blob, e)
	if err == nil && durable {
		_ = blob.Sync() // not every system can for a file that is open for reading
	}
	_ = blob.Close()
	if errors.Is(err, ErrChanged) {
		_ = os.Remove(blob.Name())
	}
	return err == nil
}

// saveBlob copies a file of dir into blobs.
func saveBlob(blobs string, dir Directory, name string, e Entry, durable bool) error {
	from, err := dir.OpenRegular(name)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.CreateTemp(blobs, "part-")
	if err != nil {
		return err
	}
	err = copyToFile(to, from, e)
	if err == nil && durable {
		err = to.Sync()
	}
	err = errors.Join(err, to.Close())
	if err == nil {
		err = os.Rename(to.Name(), filepath.Join(blobs, e.Sum))
	}
	if err != nil {
		_ = os.Remove(to.Name())
	}
	return err
}

// linkBlob saves a file that is about to go without copying it, if it can.
func linkBlob(blobs, from string, info fs.FileInfo, e Entry) bool {
	if info == nil || !hasOneName(info) || e.Mode&ownerReads == 0 {
		return false
	}
	blob := filepath.Join(blobs, e.Sum)
	if err := os.Link(from, blob); err != nil {
		return false
	}
	// The path may have led elsewhere by now.
	if linked, err := os.Lstat(blob); err != nil || !os.SameFile(linked, info) {
		_ = os.Remove(blob)
		return false
	}
	return true
}
