package preview

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
)

// format is the version of a preview's folder.
const format = 1

// A preview's folder has these, and one file that is named for its state. A
// rename then moves it on, which needs no room on a full disk.
const (
	recordFile  = "record.json"
	changesFile = "changes.json"
	blobsDir    = "blobs"
	undoDir     = "undo" // what an apply has replaced
)

type state string

const (
	stateOpen    state = "open"
	stateApplied state = "applied"
	// In these the file is a journal.
	stateStaging  state = "staging"  // only names of Cordon's own are being made
	stateSwapping state = "swapping" // they are taking the real ones' places
	stateSwapped  state = "swapped"  // it is made, and the old ones are being removed
)

type record struct {
	Format   int            `json:"format"`
	Run      string         `json:"run"`
	Tops     []string       `json:"tops"`
	Policy   cordon.Policy  `json:"policy"`
	Began    time.Time      `json:"began"`
	Lifetime time.Duration  `json:"lifetime_ns"`
	MaxTotal int64          `json:"max_total"`
	Counts   cordon.Preview `json:"counts"`
	// Size counts the old content too, which an apply keeps.
	Size int64 `json:"size"`
}

// kept is a preview in the store. Its changes are read only when they are needed.
type kept struct {
	record
	store *Store
	dir   string
	state state
	// since is when it was made, or last applied or undone.
	since   time.Time
	changes []change
}

// A Summary is a preview that is kept.
type Summary struct {
	Run       string `json:"run"`
	Workspace string `json:"workspace"`
	// State is open, applied, or interrupted until an apply or an undo is finished or rolled back.
	State string `json:"state"`
	cordon.Preview
	Size int64 `json:"size"`
}

func (k *kept) summary() Summary {
	s := Summary{Run: k.Run, Workspace: k.Tops[0], State: string(k.state), Preview: k.Counts, Size: k.Size}
	if s.Expires = k.expires(); k.interrupted() {
		s.State = "interrupted"
	}
	return s
}

func (k *kept) expires() time.Time { return k.since.Add(k.Lifetime).UTC().Truncate(time.Millisecond) }

// room counts a block for each name too, or small files would take any amount.
func (k *kept) room() int64 {
	const block = 4096
	return k.Size + block*int64(k.Counts.Added+k.Counts.Changed+k.Counts.Deleted+k.Counts.Renamed)
}

func (k *kept) interrupted() bool { return k.state != stateOpen && k.state != stateApplied }

func (k *kept) marker() string { return filepath.Join(k.dir, string(k.state)) }

func (k *kept) enter(next state) error {
	if err := k.store.step("enter " + string(next)); err != nil {
		return err
	}
	if err := os.Rename(k.marker(), filepath.Join(k.dir, string(next))); err != nil {
		return err
	}
	k.state = next
	return inTop(k.dir, func(f folder) error { f.sync(); return nil })
}

func writeJSON[T any](path string, value T, durable bool) error {
	data, err := bytejson.Marshal(value)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil && durable {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func readJSON[T any](path string, value *T) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := bytejson.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is %w: %w", path, errDamaged, err)
	}
	return nil
}

func (k *kept) save() error {
	k.since = time.Now()
	return errors.Join(
		writeJSON(filepath.Join(k.dir, recordFile), k.record, true), writeJSON(filepath.Join(k.dir, changesFile), k.changes, true),
		os.WriteFile(k.marker(), nil, 0o600), os.Chtimes(k.marker(), k.since, k.since))
}

var (
	errNewer   = errors.New("it was made by a newer Cordon")
	errDamaged = errors.New("damaged")
)

func (s *Store) load(run string) (*kept, error) {
	k := &kept{store: s, dir: filepath.Join(s.Dir, run)}
	// The format is read even where other fields have other types.
	if err := readJSON(filepath.Join(k.dir, recordFile), &k.record); k.Format > format {
		return nil, errNewer
	} else if err != nil {
		return nil, err
	}
	for _, k.state = range []state{stateOpen, stateApplied, stateStaging, stateSwapping, stateSwapped} {
		if info, err := os.Lstat(k.marker()); err == nil && k.Format == format && len(k.Tops) > 0 {
			k.since = info.ModTime()
			return k, nil
		}
	}
	return nil, fmt.Errorf("%s is %w", k.dir, errDamaged)
}

func (k *kept) loadChanges() error { return readJSON(filepath.Join(k.dir, changesFile), &k.changes) }
