package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// bringBack applies the command's changes, once all of them have come and been checked.
func (l *execution) bringBack(result *cordon.Result) error {
	// What a cancelled command wrote comes back too, but it is not waited for as long.
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	told, settle := untilSignal(l.ctx, l.signals)
	defer func() { _ = settle() }()
	overdue := &cordon.Failure{
		Kind:       cordon.FailureLate,
		Message:    "the worker's files did not come in time after the run was called off",
		MayHaveRun: true,
	}
	go func() {
		<-told.Done()
		select {
		case <-time.After(l.backend.waits.answer):
			cancel(overdue)
		case <-ctx.Done():
		}
	}()

	var changes [][]filetree.Change
	arrived := &spool{dir: l.backend.state, at: map[string]int64{}}
	defer arrived.close()
	err := l.within(ctx, l.backend.waits.files, func() (err error) {
		changes, err = l.changes()
		if err != nil {
			return err
		}
		return l.download(slices.Concat(changes...), arrived)
	})
	_ = l.Close()
	if err != nil {
		return err
	}
	for i, folder := range l.folders {
		if err := folder.Apply(changes[i], arrived.open, result); err != nil {
			return fmt.Errorf("the command ran, but not all of its changes could be made here: %w", err)
		}
	}
	return nil
}

func (r *run) changes() (all [][]filetree.Change, err error) {
	m, err := r.next()
	switch {
	case m.Failed != nil && m.Failed.Refusal != nil:
		return nil, r.fail(cordon.FailureOverLimit, "the command left more files than can be brought back")
	case err != nil:
		return nil, err
	case m.Changes == nil || len(m.Changes.Folders) != len(r.folders):
		return nil, r.outOfTurn()
	}
	for i, changed := range m.Changes.Folders {
		after, err := amended(r.request.Folders[i], changed)
		if err != nil {
			return nil, r.fail(cordon.FailureGarbled, "the worker's list of changes is malformed: %v", err)
		}
		// In the worker's order, which is that of the contents.
		changes := filetree.Diff(r.request.Folders[i], after)
		leadsTo := func(c filetree.Change, e filetree.Entry) bool { return c.After == e }
		if !slices.EqualFunc(changes, changed, leadsTo) {
			return nil, r.fail(cordon.FailureGarbled,
				"the worker's list of changes is malformed: it is out of order, or lists what did not change")
		}
		if j := slices.IndexFunc(changed, func(e filetree.Entry) bool { return closed(r.folders[i], e) }); j >= 0 {
			return nil, r.fail(cordon.FailureMismatch,
				"the worker let the command change %s, which the policy forbids", clip(changed[j].Path))
		}
		all = append(all, changes)
	}
	return all, nil
}

// amended returns a list with changes made, which must again be a sound tree.
func amended(before, changed []filetree.Entry) ([]filetree.Entry, error) {
	tree := map[string]filetree.Entry{}
	for _, e := range slices.Concat(before, changed) {
		tree[e.Path] = e
		if e.Kind == "" {
			delete(tree, e.Path)
		}
	}
	after := slices.Collect(maps.Values(tree))
	filetree.Sort(after)
	return after, filetree.Check(after)
}

// closed reports whether the policy that was sent forbids a change. What only git
// protects depends on this host's settings too, so there Apply has the last word.
func closed(f filetree.Folder, e filetree.Entry) bool {
	if f.Rules == nil || f.At(e.Path).Write {
		return false
	}
	target := path.Join(f.Path, e.Path)
	return !f.Rules.OnlyGitProtects(f.Rules.Root(target)) && (e.Kind != filetree.Dir || !f.Rules.LeadsToEntry(target))
}

func (r *run) download(changes []filetree.Change, to *spool) error {
	from := r.conn.Reader(protocol.Download)
	from.Allow(protocol.Window)
	for _, c := range changes {
		if c.After.Kind != filetree.File {
			continue
		}
		err := to.add(from, c.After)
		switch {
		case errors.Is(err, filetree.ErrChanged):
			return r.fail(cordon.FailureMismatch, "the worker sent %s with other content than it listed", clip(c.After.Path))
		case err != nil && errors.Is(err, r.conn.Err()):
			return r.broken()
		case err != nil:
			return fmt.Errorf("the command ran, but its changes cannot be kept here: %w", err)
		}
	}
	return nil
}

// A spool holds verified contents, end to end in one file in the state folder.
type spool struct {
	dir  string
	file *os.File
	at   map[string]int64
	size int64
}

func (s *spool) add(from io.Reader, e filetree.Entry) (err error) {
	if s.file == nil {
		if err := os.MkdirAll(s.dir, 0o700); err != nil {
			return err
		}
		s.file, err = os.CreateTemp(s.dir, "incoming-")
		if err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // where it can be, so that a crash leaves nothing
	}
	s.at[e.Sum], s.size = s.size, s.size+e.Size
	return filetree.Copy(s.file, from, e)
}

func (s *spool) open(e filetree.Entry) (io.ReadCloser, error) {
	return io.NopCloser(io.NewSectionReader(s.file, s.at[e.Sum], e.Size)), nil
}

func (s *spool) close() {
	if s.file != nil {
		_, _ = s.file.Close(), os.Remove(s.file.Name())
	}
}
