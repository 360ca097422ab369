package preview

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/files/undo"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Member names a run whose changes are, or were, real.
type Member struct {
	Run string
	// Applied is set for a preview, and is when it took its place among the other runs' changes.
	Applied time.Time
	// Ended is set if the audit trail has the end of all the run's processes.
	Ended bool
}

// A Gone error means that the changes of a run are no longer kept.
type Gone struct{ Run string }

func (g Gone) Error() string { return "the changes of run " + g.Run + " are not kept" }

// A member is a saved run or a preview, with its changes read.
type member struct {
	undo.Part
	run    string
	policy cordon.Policy
	// saved is nil for a preview.
	saved *undo.Run
	// reason says why it cannot be undone.
	reason  string
	expires time.Time
}

func (m *member) isApplied() bool { return m.Journal.State == filetree.Applied }

// members are oldest first.
type members []*member

// withMembers calls do while no other process uses the store.
func (s *Store) withMembers(list []Member, do func(members) error) error {
	return s.locked(func() error {
		if _, err := s.endSpan(); err != nil {
			return err
		}
		var all members
		for _, wanted := range list {
			m, err := s.loadMember(wanted)
			if errors.Is(err, fs.ErrNotExist) {
				return Gone{wanted.Run}
			}
			if err != nil {
				return cordon.GateArguments.Refuse("`cordon discard "+wanted.Run+"` drops them",
					"the changes of run %s cannot be read: %v", wanted.Run, err)
			}
			if m.saved != nil {
				defer m.saved.Close()
			}
			all = append(all, m)
		}
		return do(all)
	})
}

func (s *Store) loadMember(wanted Member) (*member, error) {
	if !wanted.Applied.IsZero() {
		p, err := s.load(wanted.Run)
		if err != nil {
			return nil, err
		}
		if p.journal.Interrupted() {
			return nil, errors.New("it is half applied or undone")
		}
		part := undo.Part{Journal: p.journal, Began: p.Began, Ended: wanted.Applied}
		return &member{Part: part, run: p.Run, policy: p.Policy, expires: p.expires()}, p.journal.Load()
	}
	r, err := undo.Open(s.Saved, wanted.Run)
	if err != nil {
		return nil, err
	}
	r.Policy.Host = s.Host
	err = fs.ErrNotExist
	if r.Running || time.Now().Before(r.Expires()) {
		err = r.Load()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	m := &member{run: r.Run, policy: r.Policy, saved: r, reason: r.Reason, expires: r.Expires()}
	m.Part = undo.Part{Journal: r.Journal, Began: r.Began, Ended: r.Ended, Unlisted: r.Unlisted, Rewritten: r.Rewritten}
	if r.Killed && wanted.Ended {
		m.reason = cmp.Or(m.reason, "the end of what was saved is missing, as after a loss of power")
	}
	return m, nil
}

func (all members) where(wanted func(*member) bool) members {
	return slices.DeleteFunc(slices.Clone(all), func(m *member) bool { return !wanted(m) })
}

func (all members) runs() (ids []string) {
	for _, m := range all {
		ids = append(ids, m.run)
	}
	return ids
}

func (all members) compose() *undo.Span {
	var parts []undo.Part
	for _, m := range all {
		parts = append(parts, m.Part)
	}
	return undo.Compose(all[0].policy.Workspace, parts)
}

// journalOf returns a span's, which has the contents of the members.
func (all members) journalOf(span *undo.Span) *filetree.Journal {
	j := span.Journal()
	j.Run, j.State, j.Borrowed = all[0].run, all[0].Journal.State, map[string]string{}
	for _, m := range all {
		m.Journal.Lend(j.Borrowed)
	}
	undo.Rebuilt(all[len(all)-1].Journal).Lend(j.Borrowed)
	return j
}

// shown returns the members whose changes a diff has: those that are made, or else those that an apply would make.
func (all members) shown() members {
	if applied := all.where((*member).isApplied); len(applied) > 0 {
		return applied
	}
	if undone := all.lastUndone(); len(undone) > 0 {
		return undone
	}
	return all
}

func (all members) summary(j *filetree.Journal) Summary {
	first := all[0]
	s := Summary{Run: first.run, Runs: all.runs(), Workspace: j.Roots[0], State: string(j.State)}
	s.Preview = count(list(j), "")
	s.Expires = first.expires
	for _, c := range j.Changes {
		s.Size += c.Before.Size + c.After.Size
	}
	for _, m := range all {
		if m.reason != "" && s.Unsaved == "" {
			s.Unsaved = fmt.Sprintf("run %s was not saved whole: %s", m.run, m.reason)
		}
		if m.saved != nil {
			s.LeftOut = append(s.LeftOut, m.saved.LeftOut...)
		}
	}
	slices.Sort(s.LeftOut)
	s.LeftOut = slices.Compact(s.LeftOut)
	return s
}

// Describe returns the summary of what [Store.DiffSaved] shows.
func (s *Store) Describe(list []Member) (summary Summary, err error) {
	err = s.withMembers(list, func(all members) error {
		all = all.shown()
		summary = all.summary(all.journalOf(all.compose()))
		return nil
	})
	return summary, err
}

// DiffSaved returns what some runs have changed together. It shows no line of what closed covers.
func (s *Store) DiffSaved(list []Member, closed cordon.Files) (changes []cordon.Change, err error) {
	err = s.withMembers(list, func(all members) error {
		all = all.shown()
		span := all.compose()
		j := all.journalOf(span)
		conflicts, _ := j.PlanLoaded(filetree.Intent{Undo: all[0].isApplied()}).Conflicts() // an undo says more
		conflicts = slices.DeleteFunc(conflicts, func(at filetree.Location) bool { return span.MayIgnore(j.Roots.Full(at)) })
		for _, c := range j.Changes {
			if _, broken := slices.BinarySearch(span.Broken, j.Roots.Full(c.At())); broken {
				conflicts = append(conflicts, c.At())
			}
		}
		changes = diffOf(j, conflicts, withheld(all[0].policy, closed))
		return nil
	})
	return changes, err
}

// withheld is [hides] for a saved run. That may have changed a secret with a grant, and a model may read its diff.
func withheld(policy cordon.Policy, closed cordon.Files) func(path string) bool {
	policy.Files.Mask = slices.Concat(policy.Files.Mask, closed.Mask)
	policy, _ = access.Tighten(policy, cordon.Policy{Files: cordon.Files{Hide: closed.Hide}})
	rules, err := access.CompilePast(policy)
	return func(path string) bool { return err != nil || !rules.At(path).ShowsHost() || rules.MayHoldSecret(path) }
}

// DiscardSaved drops what a run has saved, and with it the undo.
func (s *Store) DiscardSaved(run, by string) error {
	return s.locked(func() error {
		if _, err := s.endSpan(); err != nil {
			// The files stay as they are, which is the way out of an undo that cannot be rolled back.
			_ = statedir.Remove(s.spanDir())
		}
		if !slices.Contains(undo.IDs(s.Saved), run) {
			return Gone{run}
		}
		if r, err := undo.Open(s.Saved, run); err == nil {
			r.Close()
			if r.Running {
				return stillRunning(run)
			}
		}
		if err := s.recordDiscard(run, by); err != nil {
			return err
		}
		_, err := statedir.RemoveSaved(filepath.Join(s.Saved, run))
		return err
	})
}

// CleanSaved drops the saved runs of a workspace, or of all if it is "", and returns how many and their bytes.
func (s *Store) CleanSaved(workspace string) (runs int, size int64, err error) {
	ids := undo.IDs(s.Saved)
	if len(ids) == 0 {
		return 0, 0, nil
	}
	err = s.locked(func() error {
		if _, err := s.endSpan(); err != nil {
			return err
		}
		for _, id := range ids {
			r, err := undo.Open(s.Saved, id)
			if err == nil {
				r.Close()
			}
			if workspace != "" && (err != nil || r.Saving.Workspace != workspace) {
				continue
			}
			if freed, err := statedir.RemoveSaved(filepath.Join(s.Saved, id)); err == nil {
				runs, size = runs+1, size+freed
			}
		}
		return nil
	})
	return runs, size, err
}

// IsSaved reports whether the store has something of a run that was no preview.
func (s *Store) IsSaved(run string) bool {
	r, err := undo.Open(s.Saved, run)
	if err == nil {
		r.Close()
	}
	return !errors.Is(err, fs.ErrNotExist)
}

func stillRunning(run string) *cordon.Refusal {
	return cordon.GateArguments.Refuse("wait for it, or end its background processes: cordon sandbox stop NAME "+run,
		"nothing was changed, as run %s still has processes", run)
}

func (s *Store) recordEach(runs []string, event trail.PreviewEvent) error {
	for _, run := range runs {
		if err := s.Record(run, event); err != nil {
			return err
		}
	}
	return nil
}
