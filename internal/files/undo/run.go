package undo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// Format is the version of a saved run's directory.
const Format = 1

// A saved run's directory has [statedir.SavedRecord], what a [Saver] writes, and later these with a journal.
const (
	outcomeFile = "outcome.json"
	// viewDir is the journal of a run that has not ended, which is made anew for each use.
	viewDir = "view"
)

// unknownSum starts the sum of a content that is known only by its stamp. No file will be found to have it.
const unknownSum = "unknown-"

// A Record is what is known of a run when it first changes a file.
type Record struct {
	Format int    `json:"format"`
	Run    string `json:"run"`
	// Policy has only what is about files.
	Policy cordon.Policy `json:"policy"`
	Began  time.Time     `json:"began"`
	Saving cordon.Saving `json:"saving"`
	// Protected has the places that were, when the run began. The policy alone does not tell, as git's settings add some.
	Protected []string `json:"protected,omitempty"`
}

func newRecord(cmd cordon.Command, policy cordon.Policy) Record {
	files := cordon.Policy{Workspace: cmd.Saving.Workspace, Mode: policy.Mode, Files: policy.Files}
	files.Files.Copies, files.AcceptUnconfined = nil, policy.AcceptUnconfined
	return Record{Format: Format, Run: cmd.ID, Policy: files, Began: time.Now(), Saving: cmd.Saving}
}

func (r *Record) dir() string { return filepath.Join(r.Saving.Dir, r.Run) }

// create makes the run's directory. The file that it returns is locked, which says that the run goes on.
func (r *Record) create() (*os.File, error) {
	data, err := bytejson.Marshal(*r)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(r.dir(), 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(r.dir(), statedir.SavedRecord), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	err = filelock.Wait(lock)
	if err == nil {
		_, err = lock.Write(data)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// noteSaved counts bytes towards the store's limit.
func (r *Record) noteSaved(size int64) {
	statedir.NoteSaved(r.Saving.Dir, size, r.Saving.MaxTotal, r.Saving.Lifetime)
}

// An Outcome is what is known of a run besides its changes.
type Outcome struct {
	Ended time.Time `json:"ended"`
	// Reason says why it was not saved whole.
	Reason string `json:"reason,omitempty"`
	// Killed is set if Cordon was, so that Ended is an estimate.
	Killed  bool     `json:"killed,omitempty"`
	LeftOut []string `json:"left_out,omitempty"`
	// Unlisted has the rebuildable directories that the run made. The changes have nothing below them.
	Unlisted []string `json:"unlisted,omitempty"`
	// Rewritten has the new times of git's files that the run wrote and left with the content that they had.
	Rewritten map[string]int64 `json:"rewritten,omitempty"`
}

// A Run is a saved run. It is not evicted until it is closed.
type Run struct {
	Record
	// Outcome and Journal are set by [Run.Load]. The journal's paths are absolute.
	Outcome
	Journal *filetree.Journal
	// Running is set while some of its processes are.
	Running bool

	lock *os.File
}

// ErrNewer means that a later release has saved the run.
var ErrNewer = errors.New("it was saved by a newer Cordon")

// Open fails with [os.ErrNotExist] if the store in dir does not have the run.
func Open(dir, id string) (*Run, error) {
	name := filepath.Join(dir, id, statedir.SavedRecord)
	r := &Run{Running: filelock.Held(name)}
	err := filetree.ReadJSON(name, &r.Record)
	switch {
	case r.Format > Format:
		return nil, ErrNewer
	case err != nil:
		return nil, err
	case r.Format != Format || r.Run != id:
		return nil, fmt.Errorf("%s is %w", name, filetree.ErrDamaged)
	}
	r.Saving.Dir = dir // the state directory may have moved
	if r.Running {
		return r, nil
	}
	r.lock, err = os.Open(name)
	if err != nil {
		return nil, err
	}
	if err := filelock.Share(r.lock); err != nil {
		return nil, errors.Join(err, r.lock.Close())
	}
	return r, nil
}

// Close releases the run.
func (r *Run) Close() {
	if r.Running && r.Journal != nil {
		_ = statedir.Remove(r.Journal.Dir) // or the next use does
	}
	_ = r.lock.Close() // it may be nil
}

// Expires returns when the run will have been unused for its lifetime.
func (r *Run) Expires() time.Time {
	info, err := os.Lstat(r.dir())
	if err != nil {
		return time.Time{}
	}
	return info.ModTime().Add(r.Saving.Lifetime).UTC().Truncate(time.Millisecond)
}

// Grew counts bytes that an undo has added to the run.
func (r *Run) Grew(size int64) { r.noteSaved(size) }

// newJournal returns a journal with absolute paths, for changes that are made.
func newJournal(dir string) *filetree.Journal {
	return &filetree.Journal{Dir: dir, Roots: filetree.Roots{""}, State: filetree.Applied}
}

// Load reads the run's changes. The first time, that hashes all that was saved. One process may call it at a time.
func (r *Run) Load() error {
	r.Journal = newJournal(r.dir())
	if r.Running {
		r.Journal.Dir = filepath.Join(r.dir(), viewDir)
		if err := statedir.Remove(r.Journal.Dir); err != nil {
			return err
		}
	}
	if !r.Journal.LoadState() {
		return r.resolve()
	}
	if err := filetree.ReadJSON(filepath.Join(r.dir(), outcomeFile), &r.Outcome); err != nil {
		return err
	}
	return r.Journal.Load()
}

// save writes the outcome and the journal, whose state file says that both are whole.
func (r *Run) save() error {
	filetree.SortChanges(r.Journal.Changes)
	err := filetree.WriteJSON(filepath.Join(r.Journal.Dir, outcomeFile), r.Outcome, !r.Journal.Unsynced)
	if err != nil {
		return err
	}
	return r.Journal.Save()
}

// IDs lists the runs in a store.
func IDs(dir string) (ids []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.IsDir() && e.Name() != statedir.SavedTransaction && !strings.Contains(e.Name(), "-") {
			ids = append(ids, e.Name())
		}
	}
	return ids
}

// eachSince calls visit for every other run of the store that may have gone on after a time.
func (r *Run) eachSince(since time.Time, visit func(*Run)) {
	const clockTick = 10 * time.Millisecond
	for _, id := range IDs(r.Saving.Dir) {
		dir := filepath.Join(r.Saving.Dir, id)
		info, err := os.Lstat(dir)
		if err != nil || id == r.Run {
			continue
		}
		if info.ModTime().Add(clockTick).Before(since) && !filelock.Held(filepath.Join(dir, statedir.SavedRecord)) {
			continue
		}
		if other, err := Open(r.Saving.Dir, id); err == nil {
			visit(other)
			other.Close()
		}
	}
}

// saveUnknown is for a run that has neither a journal nor a log.
func (r *Run) saveUnknown() error {
	r.Ended, r.Killed = r.Began, true
	r.Reason = "Cordon was killed while it saved the files"
	if err := r.Journal.Create(); err != nil {
		return err
	}
	return r.save()
}
