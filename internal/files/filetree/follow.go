package filetree

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/host/statedir"
)

// To apply or undo several journals at once, one more is made of their combined changes. It borrows their
// contents, and once its transaction is committed each of them follows it into the new state.

// Load reads the changes. Each entry gets the attributes that an apply has kept for it.
func (j *Journal) Load() error {
	t, err := j.Plan(Intent{})
	if err != nil {
		return err
	}
	if err := t.loadAttributes(); err != nil {
		return err
	}
	for i, c := range j.Changes {
		if set := t.attributes[typedLocation{c.At(), c.Before.Kind}]; len(set) > 0 {
			j.Changes[i].Before.Attributes = set.encode()
		}
	}
	return nil
}

// Lend adds the paths of the journal's contents to a [Journal.Borrowed].
func (j *Journal) Lend(to map[string]string) {
	for _, dir := range []string{j.undoDir(), j.blobsDir()} {
		entries, _ := os.ReadDir(dir) // a content that is missing is reported when it is needed
		for _, e := range entries {
			if isSHA256(e.Name()) {
				to[e.Name()] = filepath.Join(dir, e.Name())
			}
		}
	}
}

// LastIntent returns that of the transaction which brought the journal into its state. It is zero if none did.
func (j *Journal) LastIntent() (intent Intent) {
	_ = ReadJSON(j.marker(), &intent)
	return intent
}

// Follow puts the journal in the state that another has reached, and takes from contents what it
// needs to go back. It can be repeated.
func (j *Journal) Follow(leader *Journal, contents map[string]string) error {
	if err := j.loadChanges(); err != nil {
		return err
	}
	for _, c := range j.Changes {
		for _, e := range []Entry{c.Before, c.After} {
			if from := contents[e.Sum]; e.Kind == File && from != "" {
				j.share(from, e)
			}
		}
	}
	if j.State == leader.State {
		return nil
	}
	if leader.State == Open {
		if err := statedir.Remove(j.undoDir()); err != nil {
			return err
		}
	}
	if err := WriteJSON(j.marker(), leader.LastIntent(), false); err != nil {
		return err
	}
	return j.enter(leader.State)
}

// Borrow gives the journal a content that another has, if it has it.
func (j *Journal) Borrow(from *Journal, e Entry) { j.share(filepath.Join(from.blobsDir(), e.Sum), e) }

// share makes a file of the state directory one of the journal's contents. A failure shows when that is needed.
func (j *Journal) share(from string, e Entry) {
	err := os.Link(from, filepath.Join(j.blobsDir(), e.Sum))
	if err == nil || errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return
	}
	_ = InRoot(filepath.Dir(from), func(dir Directory) error {
		return saveBlob(j.blobsDir(), dir, filepath.Base(from), e, false)
	})
}

// AddFile hashes a file of the state directory for an entry, and makes it one of the journal's contents.
func (j *Journal) AddFile(path string, e *Entry, mayBeIndex bool) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := hashInto(e, file, mayBeIndex); err != nil {
		return err
	}
	j.share(path, *e)
	return nil
}

// AddBytes is AddFile for a content in memory.
func (j *Journal) AddBytes(data []byte, e *Entry, mayBeIndex bool) error {
	e.Size = int64(len(data))
	if err := hashInto(e, bytes.NewReader(data), mayBeIndex); err != nil || j.hasBlob(*e, false) {
		return err
	}
	return os.WriteFile(filepath.Join(j.blobsDir(), e.Sum), data, 0o600)
}
