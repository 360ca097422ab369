package filetree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/cordon-run/cordon/internal/base/bytejson"
)

// Format is the version of a journal's directory.
const Format = 1

// A journal's directory has these, and one file that is named for its state.
// A rename then moves it on, which needs no room on a full disk.
const (
	changesFile = "changes.json"
	blobsDir    = "blobs"
	undoDir     = "undo" // what an apply has replaced
)

// A State says how far a journal's changes are made.
type State string

// The states. In the last three a transaction is under way, and the file has its intent.
const (
	Open     State = "open"
	Applied  State = "applied"
	staging  State = "staging"  // only temporary names are being made
	swapping State = "swapping" // they are taking the real ones' places
	swapped  State = "swapped"  // it is made, and the old files are being removed
)

// A Journal keeps one run's changes and their contents in a directory that no command can reach,
// so that they can be applied and undone. Its owner lets one process use it at a time.
type Journal struct {
	Dir   string
	Roots Roots
	// Run is the run's ID, for messages, and Began is when it began.
	Run   string
	Began time.Time

	State State
	// Since is when it was saved, or last applied or undone.
	Since time.Time
	// Changes are sorted, and are read only when a transaction needs them.
	Changes []Change

	// Borrowed has, by their hashes, the paths of contents that other journals keep.
	Borrowed map[string]string
	// KeepsReplaced leaves what an undo has replaced in the directory, for [Journal.Follow].
	KeepsReplaced bool
	// Unsynced keeps [Journal.Save] from waiting for the disk.
	Unsynced bool

	// Record puts an event in the audit trail. Nothing is changed unless that works.
	Record func(Event) error
	// OnStep, in tests, comes before each change to the disk.
	OnStep func(what string) error
}

// ErrDamaged means that a file of a journal does not have what it should.
var ErrDamaged = errors.New("damaged")

// Save writes the changes and the state.
func (j *Journal) Save() error {
	j.Since = time.Now()
	stored := make([]storedChange, len(j.Changes))
	for i, c := range j.Changes {
		stored[i] = storedChange{c.At(), store(c.Before), store(c.After), c.Stale, c.Touched, c.Secret}
	}
	if err := WriteJSON(filepath.Join(j.Dir, changesFile), stored, !j.Unsynced); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(j.marker(), nil, 0o600), os.Chtimes(j.marker(), j.Since, j.Since))
}

// LoadState sets State and Since, and reports whether the directory has a state.
func (j *Journal) LoadState() bool {
	for _, state := range []State{Open, Applied, staging, swapping, swapped} {
		if info, err := os.Lstat(filepath.Join(j.Dir, string(state))); err == nil {
			j.State, j.Since = state, info.ModTime()
			return true
		}
	}
	return false
}

func (j *Journal) loadChanges() error {
	var stored []storedChange
	if err := ReadJSON(filepath.Join(j.Dir, changesFile), &stored); err != nil {
		return err
	}
	j.Changes = make([]Change, len(stored))
	for i, c := range stored {
		j.Changes[i] = Change{c.Root, c.Before.at(c.Path), c.After.at(c.Path), c.Stale, c.Touched, c.Secret}
	}
	return nil
}

// Interrupted reports whether a transaction has begun and not ended. See [Journal.Recover].
func (j *Journal) Interrupted() bool { return j.State != Open && j.State != Applied }

func (j *Journal) marker() string { return filepath.Join(j.Dir, string(j.State)) }

func (j *Journal) undoDir() string { return filepath.Join(j.Dir, undoDir) }

func (j *Journal) step(what string) error {
	if j.OnStep == nil {
		return nil
	}
	return j.OnStep(what)
}

func (j *Journal) enter(next State) error {
	if err := j.step("enter " + string(next)); err != nil {
		return err
	}
	if err := os.Rename(j.marker(), filepath.Join(j.Dir, string(next))); err != nil {
		return err
	}
	j.State = next
	return InRoot(j.Dir, func(dir Directory) error {
		dir.sync()
		return nil
	})
}

// storedChange and storedEntry are the JSON of changesFile.
type storedChange struct {
	Location
	Before storedEntry `json:"before,omitzero"`
	After  storedEntry `json:"after,omitzero"`
	Stale  bool        `json:"stale,omitempty"`

	Touched [2]int64 `json:"touched,omitzero"`
	Secret  bool     `json:"secret,omitempty"`
}

type storedEntry struct {
	Kind     Kind        `json:"kind,omitempty"`
	Mode     fs.FileMode `json:"mode,omitempty"`
	Size     int64       `json:"size,omitempty"`
	Sum      string      `json:"sum,omitempty"`
	Staged   string      `json:"staged,omitempty"`
	Modified int64       `json:"modified,omitempty"`
	Owner    []int       `json:"owner,omitempty"`

	Stamp      string `json:"stamp,omitempty"`
	Inode      uint64 `json:"inode,omitempty"`
	Attributes string `json:"attributes,omitempty"`
}

func store(e Entry) storedEntry {
	s := storedEntry{Kind: e.Kind, Mode: e.Mode, Size: e.Size, Sum: e.Sum, Staged: e.Staged, Modified: e.Modified}
	s.Stamp, s.Inode, s.Attributes = e.Stamp, e.Inode, e.Attributes
	if e.Owner.Known {
		s.Owner = []int{e.Owner.UID, e.Owner.GID}
	}
	return s
}

func (s storedEntry) at(name string) Entry {
	e := Entry{Path: name, Kind: s.Kind, Mode: s.Mode, Size: s.Size, Sum: s.Sum, Staged: s.Staged, Modified: s.Modified}
	e.Stamp, e.Inode, e.Attributes = s.Stamp, s.Inode, s.Attributes
	if len(s.Owner) == 2 {
		e.Owner = Owner{UID: s.Owner[0], GID: s.Owner[1], Known: true}
	}
	return e
}

// WriteJSON writes a file of a journal's directory. Names that are not UTF-8 stay whole.
func WriteJSON[T any](path string, value T, durable bool) error {
	data, err := bytejson.Marshal(value)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err == nil && durable {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// ReadJSON reads what WriteJSON wrote, or fails with [ErrDamaged].
func ReadJSON[T any](path string, value *T) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := bytejson.Unmarshal(data, value); err != nil {
		return fmt.Errorf("%s is %w: %w", path, ErrDamaged, err)
	}
	return nil
}
