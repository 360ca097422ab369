package preview

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A preview's directory is that of its journal, with this file added.
const recordFile = "record.json"

type record struct {
	Format   int            `json:"format"`
	Run      string         `json:"run"`
	Roots    filetree.Roots `json:"tops"`
	Policy   cordon.Policy  `json:"policy"`
	Began    time.Time      `json:"began"`
	Lifetime time.Duration  `json:"lifetime_ns"`
	MaxTotal int64          `json:"max_total"`
	Counts   cordon.Preview `json:"counts"`
	// Size counts the old content too, which an apply keeps.
	Size int64 `json:"size"`
}

// A stored preview is one in the store.
type stored struct {
	record
	store   *Store
	journal *filetree.Journal
}

func (s *Store) newStored(dir string, r record) *stored {
	r.Policy.Host = s.Host
	journal := &filetree.Journal{
		Dir:    dir,
		Roots:  r.Roots,
		Run:    r.Run,
		Began:  r.Began,
		State:  filetree.Open,
		Record: func(e filetree.Event) error { return s.Record(r.Run, auditEvent(e)) },
		OnStep: s.onStep,
	}
	return &stored{record: r, store: s, journal: journal}
}

func auditEvent(e filetree.Event) trail.PreviewEvent {
	event := trail.PreviewEvent{Action: actionName(e.Undo), By: e.By, Reason: e.Reason, Cause: e.Cause, Left: e.Left}
	switch e.Outcome {
	case filetree.Begun:
		event.Outcome = trail.PreviewBegun
	case filetree.Done:
		event.Outcome = trail.PreviewDone
	case filetree.RolledBack:
		event.Outcome = trail.PreviewRolledBack
	}
	return event
}

func actionName(undo bool) string {
	if undo {
		return "undo"
	}
	return "apply"
}

// A Summary is a preview that is kept, or the changes of saved runs.
type Summary struct {
	Run       string `json:"run"`
	Workspace string `json:"workspace"`
	// State is open, applied, or interrupted until an apply or an undo is finished or rolled back.
	State string `json:"state"`
	cordon.Preview
	Size int64 `json:"size"`
	// These are for runs that were no previews.
	Runs    []string `json:"runs,omitempty"`
	LeftOut []string `json:"left_out,omitempty"`
	Unsaved string   `json:"unsaved,omitempty"`
}

func (p *stored) summary() Summary {
	s := Summary{Run: p.Run, Workspace: p.Roots[0], State: string(p.journal.State), Preview: p.Counts, Size: p.Size}
	s.Expires = p.expires()
	if p.journal.Interrupted() {
		s.State = "interrupted"
	}
	return s
}

func (p *stored) isOpen() bool { return p.journal.State == filetree.Open }

func (p *stored) expires() time.Time {
	return p.journal.Since.Add(p.Lifetime).UTC().Truncate(time.Millisecond)
}

// expired is false for an interrupted preview, which is needed to recover.
func (p *stored) expired() bool { return !p.journal.Interrupted() && !time.Now().Before(p.expires()) }

// diskUse counts a block for each name too, or small files would take any amount.
func (p *stored) diskUse() int64 {
	const block = 4096
	return p.Size + block*int64(p.Counts.Added+p.Counts.Changed+p.Counts.Deleted+p.Counts.Renamed)
}

func (p *stored) save() error {
	err := filetree.WriteJSON(filepath.Join(p.journal.Dir, recordFile), p.record, true)
	return errors.Join(err, p.journal.Save())
}

var errNewer = errors.New("it was made by a newer Cordon")

func (s *Store) load(run string) (*stored, error) {
	dir := filepath.Join(s.Dir, run)
	var r record
	err := filetree.ReadJSON(filepath.Join(dir, recordFile), &r)
	// The format is read even where other fields have other types.
	if r.Format > filetree.Format {
		return nil, errNewer
	}
	if err != nil {
		return nil, err
	}
	p := s.newStored(dir, r)
	hasState := p.journal.LoadState()
	if !hasState || r.Format != filetree.Format || len(r.Roots) == 0 {
		return nil, fmt.Errorf("%s is %w", dir, filetree.ErrDamaged)
	}
	return p, nil
}
