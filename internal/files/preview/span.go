package preview

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/files/undo"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/git/provenance"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// One or more saved runs are undone, or applied again, by a journal that is made for that one transaction.
// Once it is committed the runs' own journals follow it, and it is removed. After a crash, tidying does the rest.

// The values of [Order.Cause].
const (
	CauseSince     = "since"
	CauseElevation = "elevation"
)

// A spanRecord is the recordFile of that journal. It is written last, and removed first.
type spanRecord struct {
	Format int            `json:"format"`
	Runs   []string       `json:"runs"`
	Roots  filetree.Roots `json:"tops"`
	Began  time.Time      `json:"began"`
	From   filetree.State `json:"from"`
	// Followers are the runs' journals, from the state directory.
	Followers []string `json:"followers"`
}

func (s *Store) spanDir() string { return filepath.Join(s.Saved, statedir.SavedTransaction) }

// ApplySaved is [Store.Apply] for the changes of some runs together. It passes over
// those that are in the wanted state already, unless all are.
func (s *Store) ApplySaved(ctx context.Context, list []Member, o Order) (summary Summary, err error) {
	err = s.withMembers(list, func(all members) error {
		release, alone := statedir.Exclude(s.State, all[0].policy.Workspace)
		defer release()
		chosen, err := all.chosenFor(o)
		if err != nil {
			return err
		}
		summary, err = s.applySpan(ctx, chosen, o, alone)
		return err
	})
	refusal, refused := errors.AsType[*cordon.Refusal](err)
	if refused && o.Cause != CauseElevation {
		// The refusal stands whether or not it can be recorded.
		event := trail.PreviewEvent{Action: actionName(o.Undo), Outcome: trail.PreviewRefused, By: o.By}
		event.Reason = refusal.Message
		_ = s.Record(list[0].Run, event)
	}
	return summary, err
}

// ErrAlready is in the refusal of an order for runs that are all as it would leave them.
var ErrAlready = errors.New("nothing to do")

type already struct{ *cordon.Refusal }

func (a already) Unwrap() []error { return []error{a.Refusal, ErrAlready} }

func (all members) chosenFor(o Order) (members, error) {
	first, what := all[0].run, "run "+all[0].run+" is"
	if len(all) > 1 {
		first, what = "--since "+first, "the runs since "+first+" are"
	}
	if now := string(all.shown()[0].Journal.State); o.Seen != "" && o.Seen != now {
		return nil, cordon.GateArguments.Refuse("look at it again, and then decide",
			"nothing was done, as %s now %s, and not %s", what, now, o.Seen)
	}
	chosen := all.lastUndone()
	if o.Undo {
		chosen = all.where((*member).isApplied)
	}
	switch {
	case len(chosen) > 0:
	case o.Undo:
		return nil, already{cordon.GateArguments.Refuse("`cordon apply "+first+"` takes that back", "%s undone already", what)}
	default:
		return nil, already{cordon.GateArguments.Refuse("`cordon undo "+first+"` takes it back", "%s applied already", what)}
	}
	for _, m := range chosen {
		if m.saved != nil && m.saved.Running {
			return nil, stillRunning(m.run)
		}
		if m.reason != "" {
			return nil, NotSaved(m.run, m.reason)
		}
	}
	return chosen, nil
}

// NotSaved is the refusal to undo a run of which only a part could be restored.
func NotSaved(run, reason string) *cordon.Refusal {
	return cordon.GateArguments.Refuse("`cordon diff "+run+"` shows what was saved, if anything",
		"nothing was changed, as run %s was not saved whole: %s", run, reason)
}

// lastUndone returns the members that an apply is for. If the last undo was of a span, it takes back just that.
// An attempt that an elevation has replaced counts only if it is named alone.
func (all members) lastUndone() members {
	undone := all.where(func(m *member) bool {
		return !m.isApplied() && (len(all) == 1 || m.Journal.LastIntent().Cause != CauseElevation)
	})
	if len(undone) == 0 {
		return nil
	}
	last := slices.MaxFunc(undone, func(a, b *member) int { return a.Journal.Since.Compare(b.Journal.Since) })
	intent := last.Journal.LastIntent()
	if intent.Cause != CauseSince {
		return undone
	}
	return undone.where(func(m *member) bool { return m.Journal.LastIntent().Tag == intent.Tag })
}

func (s *Store) applySpan(ctx context.Context, all members, o Order, alone bool) (summary Summary, err error) {
	span, last := all.compose(), all[len(all)-1].Journal
	summary = all.summary(all.journalOf(span))
	if err := all.checkWhole(span, o.Undo); err != nil {
		return summary, err
	}
	if o.Undo {
		takeBack, failure := span.RemakeWorkspace()
		if failure != nil {
			return summary, fmt.Errorf("nothing was changed: %w", failure)
		}
		defer func() {
			if err != nil || o.DryRun {
				takeBack()
			}
		}()
	}
	rebuilt, err := ready(span, last, o)
	if err != nil {
		return summary, fmt.Errorf("nothing was changed: %w", err)
	}
	j := all.journalOf(span)
	j.Dir, j.OnStep = s.spanDir(), s.onStep
	j.Record = func(e filetree.Event) error { return s.recordEach(summary.Runs, auditEvent(e)) }
	transaction := j.PlanLoaded(filetree.Intent{Undo: o.Undo, By: o.By, Tag: trail.NewID(), Cause: o.Cause})
	if err := all.checkPolicy(transaction, j, o, alone); err != nil {
		return summary, err
	}
	if err := transaction.Check(); err != nil || o.DryRun {
		return summary, err
	}

	if o.Undo {
		err = undo.KeepRebuilt(last, rebuilt)
	}
	if err == nil {
		err = s.saveSpan(j, all)
	}
	if err != nil {
		return summary, fmt.Errorf("nothing was changed: %w", err)
	}
	if !o.Undo {
		commits, err := provenance.Begin(s.State, span.Workspace, account.Of(s.Host).Home())
		if err != nil {
			return summary, err
		}
		defer commits.End()
	}
	err = transaction.Run(ctx)
	summary.State = string(j.State)
	if j.Interrupted() {
		summary.State = "interrupted"
		return summary, err
	}
	if _, endErr := s.endSpan(); endErr != nil {
		return summary, errors.Join(err, fmt.Errorf("the next command finishes the rest: %w", endErr))
	}
	if saved := all[0].saved; saved != nil && err == nil {
		summary.Expires = saved.Expires()
		saved.Grew(summary.Size)
	}
	return summary, err
}

func ready(span *undo.Span, last *filetree.Journal, o Order) (rebuilt []filetree.Change, err error) {
	if o.Undo {
		return span.ForUndo(o.Cause == CauseElevation)
	}
	kept := undo.Rebuilt(last)
	if kept.LoadState() {
		err = kept.Load()
	}
	span.ForApply(kept.Changes)
	return nil, err
}

// checkWhole refuses where the runs' changes cannot be told from somebody else's.
func (all members) checkWhole(span *undo.Span, isUndo bool) error {
	name := func(path string) string {
		if relative, err := filepath.Rel(span.Workspace, path); err == nil && paths.Within(path, span.Workspace) {
			return filepath.ToSlash(relative)
		}
		return path
	}
	if len(span.Broken) > 0 {
		return cordon.GateArguments.Refuse("start at a run that came after that change",
			"nothing was changed, as somebody else changed %s between two of the runs",
			textfmt.Some(mapped(span.Broken, name), 10))
	}
	var saved []*undo.Run
	for _, m := range all {
		if m.saved != nil && isUndo {
			saved = append(saved, m.saved)
		}
	}
	if crossings := undo.Crossings(saved); len(crossings) > 0 {
		return cordon.GateArguments.Refuse("undo both with --since and the earlier of the two",
			"nothing was changed, as run %s changed %s at the same time", crossings[0].Run, name(crossings[0].Path))
	}
	return nil
}

// checkPolicy allows what the runs were allowed, by a grant or through git, unless the policy has closed it since.
func (all members) checkPolicy(t *filetree.Transaction, j *filetree.Journal, o Order, alone bool) error {
	policy := all[0].policy
	then, err := access.Compile(policy, nil)
	if err != nil {
		return err
	}
	now, err := access.Compile(tightened(policy, o), nil)
	if err != nil {
		return err
	}
	removed := map[filetree.Location]bool{}
	for _, c := range j.Changes {
		if o.Undo {
			removed[c.At()] = c.Adds()
		} else {
			removed[c.At()] = c.Removes()
		}
	}
	stopped, _ := t.Forbidden(now)
	stopped = slices.DeleteFunc(stopped, func(at filetree.Location) bool {
		path := j.Roots.Full(at)
		if !removed[at] && all.becameProtected(now, path) {
			return false
		}
		return wasAllowedAlike(then, now, path)
	})
	if len(stopped) > 0 {
		return refuseForbidden(j, stopped, now.At(j.Roots.Full(stopped[0])).WriteRule())
	}
	return checkAlone(t, j, now, alone)
}

// becameProtected is true for a file that was an ordinary one to the runs, such as a script that is now a git hook.
func (all members) becameProtected(now *access.Rules, path string) bool {
	if now.At(path).Rule != cordon.RuleProtected || gitrepo.InDotGit(path) {
		return false
	}
	wasProtected := func(m *member) bool { return m.saved != nil && paths.WithinAny(path, m.saved.Protected) }
	return !slices.ContainsFunc(all, wasProtected)
}

// wasAllowedAlike is for a path that a run has changed, and that the policy does not open for a preview.
func wasAllowedAlike(then, now *access.Rules, path string) bool {
	was, is := then.At(path), now.At(path)
	if was.Write != is.Write || was.Rule != is.Rule || is.Rule == cordon.RuleSealed {
		return false
	}
	// Git would obey it. Below .git it did so then too, and elsewhere a repository may have been made around it since.
	return !is.WritesHost() || gitrepo.InDotGit(path)
}

func (s *Store) saveSpan(j *filetree.Journal, all members) error {
	r := spanRecord{Format: undo.Format, Runs: all.runs(), Roots: j.Roots, Began: j.Began, From: j.State}
	followers := []*filetree.Journal{undo.Rebuilt(all[len(all)-1].Journal)}
	for _, m := range all {
		followers = append(followers, m.Journal)
	}
	for _, follower := range followers {
		relative, err := filepath.Rel(s.State, follower.Dir)
		if err != nil {
			return err
		}
		r.Followers = append(r.Followers, relative)
	}
	if err := j.Create(); err != nil {
		return err
	}
	if err := j.Save(); err != nil {
		return err
	}
	return filetree.WriteJSON(filepath.Join(j.Dir, recordFile), r, true)
}

// endSpan finishes or rolls back the transaction that is there, if one is, and has the runs follow it.
func (s *Store) endSpan() (recovered []Recovery, err error) {
	dir := s.spanDir()
	if paths.Absent(dir) {
		return nil, nil
	}
	var r spanRecord
	err = filetree.ReadJSON(filepath.Join(dir, recordFile), &r)
	j := &filetree.Journal{Dir: dir, Roots: r.Roots, Began: r.Began, KeepsReplaced: true, OnStep: s.onStep}
	hasState := j.LoadState()
	unfinished := errors.Is(err, fs.ErrNotExist) || errors.Is(err, filetree.ErrDamaged) && !j.Interrupted()
	switch {
	case unfinished || !hasState:
		return nil, statedir.Remove(dir)
	case err != nil:
		return nil, err
	case r.Format != undo.Format:
		return nil, undo.ErrNewer
	}
	j.Run, j.Borrowed = r.Runs[0], map[string]string{}
	j.Record = func(e filetree.Event) error { return s.recordEach(r.Runs, auditEvent(e)) }
	followers := s.followers(r, j.Borrowed)
	if j.Interrupted() {
		release, _ := statedir.Exclude(s.State, r.Roots[0])
		defer release()
		event, err := j.Recover()
		if err != nil {
			return nil, fmt.Errorf("run %s is half applied or undone in %s: %w", j.Run, r.Roots[0], err)
		}
		recovered = []Recovery{{j.Run, auditEvent(event)}}
	}
	j.Lend(j.Borrowed)
	for i := 0; i < len(followers) && j.State != r.From; i++ {
		if err := followers[i].Follow(j, j.Borrowed); err != nil {
			return recovered, err
		}
	}
	if err := os.Remove(filepath.Join(dir, recordFile)); err != nil {
		return recovered, err
	}
	return recovered, statedir.Remove(dir)
}

func (s *Store) followers(r spanRecord, contents map[string]string) (followers []*filetree.Journal) {
	for _, relative := range r.Followers {
		j := &filetree.Journal{Dir: filepath.Join(s.State, relative), OnStep: s.onStep}
		if j.LoadState() {
			j.Lend(contents)
			followers = append(followers, j)
		}
	}
	return followers
}
