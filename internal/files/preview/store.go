package preview

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// A Store has one tenant's previews. Processes that share it take turns.
type Store struct {
	// State is Cordon's state directory, and Dir the previews' own.
	State, Dir string
	// Saved has the other runs' changes. It has limits of its own.
	Saved             string
	MaxSize, MaxTotal int64
	Lifetime          time.Duration
	// Host is for the previews' policies, which are stored without one.
	Host *cordon.Host
	// Record puts an event in the audit trail.
	Record func(run string, event trail.PreviewEvent) error

	// onStep, in tests, comes before each change to the disk.
	onStep func(what string) error
}

// NewStore returns the store of a trail's tenant. Its limits are needed only to make a preview.
func NewStore(ctx context.Context, t *trail.Trail, host *cordon.Host) *Store {
	record := func(run string, event trail.PreviewEvent) error {
		redacted := bytejson.Rewrite(event, redact.New(nil, account.Of(host).Environ()).Name)
		if err := t.NotePreview(context.WithoutCancel(ctx), run, redacted); err != nil {
			return cordon.GateAudit.Refuse(t.Hint(err), "the %s cannot be recorded: %v", event.Action, err)
		}
		return nil
	}
	return &Store{
		State:  t.Dir(),
		Dir:    statedir.PreviewsDir(t.Dir(), t.Tenant()),
		Saved:  statedir.UndoDir(t.Dir(), t.Tenant()),
		Host:   host,
		Record: record,
	}
}

// dueFile has as its time when the store next needs tidying. Every command looks at that alone.
const dueFile = "due"

// ErrGone means that no preview of a run is kept.
var ErrGone = errors.New("the preview is not kept")

func (s *Store) openLock() (*os.File, error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(s.Dir, dueFile), os.O_RDWR|os.O_CREATE, 0o600)
}

func (s *Store) setDue(due time.Time) error {
	return os.Chtimes(filepath.Join(s.Dir, dueFile), due, due)
}

// locked calls do while no other process uses the store, and tidies around it.
func (s *Store) locked(do func() error) error {
	lock, err := s.openLock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := filelock.Wait(lock); err != nil {
		return err
	}
	// Due at once, in case this process is killed.
	if err := s.setDue(time.Unix(1, 0)); err != nil {
		return err
	}
	defer s.tidy() //nolint:errcheck // the next command reports what is left
	return do()
}

// Tidy finishes or rolls back what a killed process left, and removes what has expired.
func (s *Store) Tidy() (events []Recovery, err error) {
	if info, err := os.Lstat(filepath.Join(s.Dir, dueFile)); err != nil || time.Now().Before(info.ModTime()) {
		return nil, nil // there has been no preview, or nothing is due
	}
	lock, err := s.openLock()
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if !filelock.Try(lock) {
		return nil, nil // its holder tidies
	}
	return s.tidy()
}

// A Recovery says what became of an apply or an undo that was interrupted.
type Recovery struct {
	Run string
	trail.PreviewEvent
}

func (s *Store) tidy() (recovered []Recovery, failures error) {
	recovered, failures = s.endSpan()
	var sound []*stored
	for _, p := range s.all() {
		if p.journal.Interrupted() {
			event, err := p.recover()
			if err != nil {
				err = fmt.Errorf("run %s is half applied or undone in %s: %w", p.Run, p.Roots[0], err)
				failures = errors.Join(failures, err)
				continue
			}
			recovered = append(recovered, Recovery{p.Run, event})
		}
		sound = append(sound, p)
	}
	keep, drop := evict(sound)
	for _, p := range drop {
		// The room is needed even if this cannot be recorded, and the next tidying removes what is left.
		_ = s.Record(p.Run, trail.PreviewEvent{Action: "expire", Outcome: trail.PreviewDone})
		_ = p.remove()
	}
	due := time.Now().Add(365 * 24 * time.Hour)
	for _, p := range keep {
		if p.expires().Before(due) {
			due = p.expires()
		}
	}
	if failures != nil {
		return recovered, failures
	}
	return recovered, s.setDue(due)
}

// removed marks a directory that is on its way out.
const removed = ".removed"

// all returns the previews, oldest first. It removes what a killed removal has left, and what has long been damaged.
func (s *Store) all() (all []*stored) {
	entries, _ := os.ReadDir(s.Dir)
	for _, e := range entries {
		if !e.IsDir() {
			continue
		}
		p, err := s.load(e.Name())
		if isLeftover(e, err) {
			_ = statedir.Remove(filepath.Join(s.Dir, e.Name())) // tried again the next time
		} else if err == nil {
			all = append(all, p)
		}
	}
	slices.SortFunc(all, func(a, b *stored) int { return a.journal.Since.Compare(b.journal.Since) })
	return all
}

// isLeftover reports whether a directory, which gave this error when it was loaded, is of no more use.
func isLeftover(dir fs.DirEntry, loadErr error) bool {
	if strings.HasSuffix(dir.Name(), removed) || errors.Is(loadErr, fs.ErrNotExist) {
		return true
	}
	return errors.Is(loadErr, filetree.ErrDamaged) && abandoned(dir)
}

// abandoned leaves a day in which to take files out of a preview whose own lifetime cannot be read.
func abandoned(dir fs.DirEntry) bool {
	info, err := dir.Info()
	return err == nil && time.Since(info.ModTime()) > 24*time.Hour
}

func (p *stored) remove() error {
	if err := os.Rename(p.journal.Dir, p.journal.Dir+removed); err != nil {
		return err
	}
	return statedir.Remove(p.journal.Dir + removed)
}

func (s *Store) add(p *stored) error {
	if err := p.save(); err != nil {
		return err
	}
	return s.locked(func() error { return os.Rename(p.journal.Dir, filepath.Join(s.Dir, p.Run)) })
}

// List returns the previews, newest first.
func (s *Store) List() (list []Summary, err error) {
	list = []Summary{}
	err = s.locked(func() error {
		for _, p := range slices.Backward(s.all()) {
			if !p.expired() {
				list = append(list, p.summary())
			}
		}
		return nil
	})
	return list, err
}

// Find returns the preview of the run with this ID, or with the only ID that starts so. It needs no audit trail.
func (s *Store) Find(id string) (summary Summary, found bool) {
	entries, _ := os.ReadDir(s.Dir)
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return !e.IsDir() || !strings.HasPrefix(e.Name(), id) || strings.HasSuffix(e.Name(), removed)
	})
	if id == "" || len(entries) != 1 {
		return summary, false
	}
	p, err := s.load(entries[0].Name())
	if err != nil {
		return summary, false
	}
	return p.summary(), true
}

// Prune is [trail.Trail.Prune], which an expired preview does not stop.
func Prune(ctx context.Context, t *trail.Trail, before time.Time) (trail.Pruned, error) {
	_, _ = NewStore(ctx, t, nil).Tidy() // what is left keeps its record
	return t.Prune(ctx, before)
}

// damaged is the refusal to use a preview that can only be discarded.
type damaged struct{ *cordon.Refusal }

func (d damaged) Unwrap() error { return d.Refusal }

// with calls do for a run's preview, or fails with [ErrGone].
func (s *Store) with(run string, do func(*stored) error) error {
	return s.locked(func() error {
		_, _ = s.endSpan() // the preview may be part of it; tidying reports a failure
		p, err := s.load(run)
		switch {
		case errors.Is(err, fs.ErrNotExist) || err == nil && p.expired():
			return ErrGone
		case errors.Is(err, filetree.ErrDamaged):
			return damaged{cordon.GateArguments.Refuse("`cordon discard "+run+"` drops it",
				"the preview of run %s cannot be read: %v", run, err)}
		case err != nil:
			return fmt.Errorf("the preview of run %s cannot be read: %w", run, err)
		}
		if p.journal.Interrupted() {
			_, _ = p.recover() // do sees if it still is
		}
		return do(p)
	})
}

// Discard drops a preview, and with it the undo of one that is applied. With o.OnlyOpen it refuses that.
func (s *Store) Discard(o Order) (summary Summary, err error) {
	run, by, onlyOpen := o.Run, o.By, o.OnlyOpen
	drop := func(p *stored) error {
		if err := s.recordDiscard(run, by); err != nil {
			return err
		}
		return p.remove()
	}
	err = s.with(run, func(p *stored) error {
		summary = p.summary()
		if err := p.checkSeen(o.Seen); err != nil {
			return err
		}
		if onlyOpen && !p.isOpen() {
			return cordon.GateArguments.Refuse("a person can run: cordon discard "+run,
				"run %s is applied, and discarding it would take away the undo", run)
		}
		return drop(p)
	})
	if _, is := errors.AsType[damaged](err); is && !onlyOpen {
		err = s.locked(func() error { return drop(s.newStored(filepath.Join(s.Dir, run), record{})) })
	}
	if err == nil {
		summary.Run, summary.State, summary.Expires = run, "discarded", time.Time{}
	}
	return summary, err
}

func (s *Store) recordDiscard(run, by string) error {
	return s.Record(run, trail.PreviewEvent{Action: "discard", Outcome: trail.PreviewDone, By: by})
}

// Replace drops a preview, if it is kept, once begin has let another run take its place.
// It refuses one that is applied.
func (s *Store) Replace(run, by string, begin func() error) error {
	err := s.with(run, func(p *stored) error {
		if !p.isOpen() {
			return Applied(run)
		}
		if err := begin(); err != nil {
			return err
		}
		_ = s.recordDiscard(run, by) // the elevation's own record says so too
		return p.remove()
	})
	if errors.Is(err, ErrGone) {
		return begin()
	}
	return err
}

// Applied is the refusal to elevate a run whose changes are real.
func Applied(run string) *cordon.Refusal {
	return cordon.GateGrant.Refuse("`cordon undo "+run+"` takes them back first",
		"the changes of run %s were applied, and would happen twice", run)
}
