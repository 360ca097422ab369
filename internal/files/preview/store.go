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
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// A Store has one tenant's previews. Processes that share it take turns.
type Store struct {
	// State is Cordon's state folder, and Dir the previews' own.
	State, Dir        string
	MaxSize, MaxTotal int64
	Lifetime          time.Duration
	// Record puts an event in the audit trail.
	Record func(run string, event trail.PreviewEvent) error

	// onStep, in tests, comes before each change to the disk.
	onStep func(what string) error
}

// NewStore returns the store of a trail's tenant. Its limits are needed only to make a preview.
func NewStore(ctx context.Context, t *trail.Trail) *Store {
	return &Store{State: t.Dir(), Dir: statedir.PreviewsDir(t.Dir(), t.Tenant()), Record: func(run string, event trail.PreviewEvent) error {
		if err := t.NotePreview(context.WithoutCancel(ctx), run, bytejson.Rewrite(event, redact.New(nil, os.Environ()).Name)); err != nil {
			return refuse(cordon.GateAudit, t.Hint(err), "the %s cannot be recorded: %v", event.Action, err)
		}
		return nil
	}}
}

// dueFile has as its time when the store next needs tidying. Every command looks at that alone.
const dueFile = "due"

// ErrGone means that no preview of a run is kept.
var ErrGone = errors.New("the preview is not kept")

func (s *Store) step(what string) error {
	if s.onStep == nil {
		return nil
	}
	return s.onStep(what)
}

func (s *Store) maxSize() string { return textfmt.Size(s.MaxSize) }

func (s *Store) lock() (*os.File, error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(s.Dir, dueFile), os.O_RDWR|os.O_CREATE, 0o600)
}

func (s *Store) setDue(due time.Time) error {
	return os.Chtimes(filepath.Join(s.Dir, dueFile), due, due)
}

// inTurn calls do while no other process uses the store, and tidies around it.
func (s *Store) inTurn(do func() error) error {
	lock, err := s.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	// Due at once, in case this process is killed.
	if err := errors.Join(filelock.Wait(lock), s.setDue(time.Unix(1, 0))); err != nil {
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
	lock, err := s.lock()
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
	var sound []*kept
	for _, k := range s.all() {
		if k.interrupted() {
			event, err := k.recover()
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("run %s is half applied or undone in %s: %w", k.Run, k.Tops[0], err))
				continue
			}
			recovered = append(recovered, Recovery{k.Run, event})
		}
		sound = append(sound, k)
	}
	stay, leave := evict(sound)
	for _, k := range leave {
		_ = s.Record(k.Run, trail.PreviewEvent{Action: "expire", Outcome: trail.PreviewDone}) // the room is needed either way
		_ = k.remove()                                                                        // the next tidying removes what is left
	}
	due := time.Now().Add(365 * 24 * time.Hour)
	for _, k := range stay {
		if k.expires().Before(due) {
			due = k.expires()
		}
	}
	if failures != nil {
		return recovered, failures
	}
	return recovered, s.setDue(due)
}

// removed marks a folder that is on its way out.
const removed = ".removed"

// all returns the previews, oldest first. It removes what a killed removal has left, and what has long been damaged.
func (s *Store) all() (all []*kept) {
	entries, _ := os.ReadDir(s.Dir)
	for _, e := range entries {
		if !e.IsDir() {
			continue
		}
		if k, err := s.load(e.Name()); err == nil && !strings.HasSuffix(e.Name(), removed) {
			all = append(all, k)
		} else if strings.HasSuffix(e.Name(), removed) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, errDamaged) && abandoned(e) {
			_ = statedir.Remove(filepath.Join(s.Dir, e.Name())) // tried again the next time
		}
	}
	slices.SortFunc(all, func(a, b *kept) int { return a.since.Compare(b.since) })
	return all
}

// abandoned leaves a day in which to take files out of a preview whose own lifetime cannot be read.
func abandoned(dir fs.DirEntry) bool {
	info, err := dir.Info()
	return err == nil && time.Since(info.ModTime()) > 24*time.Hour
}

func (k *kept) remove() error {
	if err := os.Rename(k.dir, k.dir+removed); err != nil {
		return err
	}
	return statedir.Remove(k.dir + removed)
}

func (s *Store) add(k *kept) error {
	if err := k.save(); err != nil {
		return err
	}
	return s.inTurn(func() error { return os.Rename(k.dir, filepath.Join(s.Dir, k.Run)) })
}

// List returns the previews, newest first.
func (s *Store) List() (list []Summary, err error) {
	list = []Summary{}
	err = s.inTurn(func() error {
		for _, k := range slices.Backward(s.all()) {
			if k.interrupted() || time.Now().Before(k.expires()) {
				list = append(list, k.summary())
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
	k, err := s.load(entries[0].Name())
	if err != nil {
		return summary, false
	}
	return k.summary(), true
}

// Prune is [trail.Trail.Prune], which an expired preview does not stop.
func Prune(ctx context.Context, t *trail.Trail, before time.Time) (trail.Pruned, error) {
	_, _ = NewStore(ctx, t).Tidy() // what is left keeps its record
	return t.Prune(ctx, before)
}

// damaged is the refusal to use a preview that can only be discarded.
type damaged struct{ *cordon.Refusal }

func (d damaged) Unwrap() error { return d.Refusal }

// with calls do for a run's preview, or fails with [ErrGone].
func (s *Store) with(run string, do func(*kept) error) error {
	return s.inTurn(func() error {
		k, err := s.load(run)
		switch {
		case errors.Is(err, fs.ErrNotExist) || err == nil && !k.interrupted() && !time.Now().Before(k.expires()):
			return ErrGone
		case errors.Is(err, errDamaged):
			return damaged{refuse(cordon.GateArguments, "`cordon discard "+run+"` drops it", "the preview of run %s cannot be read: %v", run, err)}
		case err != nil:
			return fmt.Errorf("the preview of run %s cannot be read: %w", run, err)
		}
		if k.interrupted() {
			_, _ = k.recover() // do sees if it still is
		}
		return do(k)
	})
}

// Discard drops a preview, and with it the undo of one that is applied. With o.OnlyOpen it refuses that.
func (s *Store) Discard(o Order) (summary Summary, err error) {
	run, by, onlyOpen := o.Run, o.By, o.OnlyOpen
	drop := func(k *kept) error {
		if err := s.Record(run, trail.PreviewEvent{Action: "discard", Outcome: trail.PreviewDone, By: by}); err != nil {
			return err
		}
		return k.remove()
	}
	err = s.with(run, func(k *kept) error {
		summary = k.summary()
		if err := k.checkSeen(o.Seen); err != nil {
			return err
		}
		if onlyOpen && k.state != stateOpen {
			return refuse(cordon.GateArguments, "a person can run: cordon discard "+run, "run %s is applied, and discarding it would take away the undo", run)
		}
		return drop(k)
	})
	if _, is := errors.AsType[damaged](err); is && !onlyOpen {
		err = s.inTurn(func() error { return drop(&kept{dir: filepath.Join(s.Dir, run)}) })
	}
	if err == nil {
		summary.Run, summary.State, summary.Expires = run, "discarded", time.Time{}
	}
	return summary, err
}

// checkSeen refuses an order that was given for a state which the preview has since left.
func (k *kept) checkSeen(seen string) error {
	now := k.summary().State
	if seen == "" || seen == now {
		return nil
	}
	return refuse(cordon.GateArguments, "look at it again, and then decide",
		"nothing was done, as the preview of run %s is now %s, and not %s", k.Run, now, seen)
}

// Replace drops a preview, if it is kept, once begin has let another run take its place. It refuses one that is applied.
func (s *Store) Replace(run, by string, begin func() error) error {
	err := s.with(run, func(k *kept) error {
		if k.state != stateOpen {
			return Applied(run)
		}
		if err := begin(); err != nil {
			return err
		}
		_ = s.Record(run, trail.PreviewEvent{Action: "discard", Outcome: trail.PreviewDone, By: by}) // the elevation's own record says so too
		return k.remove()
	})
	if errors.Is(err, ErrGone) {
		return begin()
	}
	return err
}

// Applied is the refusal to elevate a run whose changes are real.
func Applied(run string) *cordon.Refusal {
	return refuse(cordon.GateGrant, "`cordon undo "+run+"` takes them back first", "the changes of run %s were applied, and would happen twice", run)
}
