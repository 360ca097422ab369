package undo

import (
	"cmp"
	"os"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
)

// SoFar counts the changes of a run that goes on. It returns nil if it has touched nothing.
func (s *Saver) SoFar() *cordon.Undo {
	if s.isIdle() {
		return nil
	}
	v, changes := s.survey(false)
	if len(changes) > 0 {
		s.reported = true
		s.flush()
	}
	return count(changes).result(v.outcome())
}

func (s *Saver) isIdle() bool { return s.count == 0 && len(s.files) == 0 && s.Reason == "" }

// Finish is for when the run's last process is gone. It returns nil if the run has touched nothing.
// isSecret tells the files whose content no diff may show.
func (s *Saver) Finish(isSecret func(path string) bool) *cordon.Undo {
	if s.isIdle() {
		return nil
	}
	s.Settle(false)
	v, changes := s.survey(s.store.isOpen())
	s.Outcome = v.outcome()
	if len(changes) == 0 && !s.reported {
		s.store.drop()
		return count(nil).result(s.Outcome)
	}
	kept := s.logChanges(changes, isSecret)
	v.logRewritten()
	for _, what := range s.LeftOut {
		s.store.add(&entry{kind: logLeftOut, other: what})
	}
	now := time.Now()
	s.store.add(&entry{kind: logEnd, other: s.Reason, last: uint64(now.UnixNano())})
	s.dropUnused(changes)
	s.flush()
	if s.store.isOpen() {
		const block = 4096
		_ = os.Chtimes(s.dir(), time.Time{}, now) // or it is evicted a little sooner
		s.store.close()
		s.noteSaved(s.store.size + kept + block*int64(len(s.files)+3))
	}
	return count(changes).result(s.Outcome)
}

// logRewritten keeps an undo from taking those files for a sign that somebody else has worked in the repository.
func (v *survey) logRewritten() {
	for _, c := range v.unchanged {
		if c.after.stat.isFile() && v.inGitDir(c.path) {
			v.store.add(&entry{kind: logRewritten, path: c.path, after: c.after.stat})
		}
	}
}

// Close is for a run that may not have been finished. What it has saved then counts as that of a killed one.
func (s *Saver) Close() { s.store.close() }

func (v *survey) outcome() Outcome {
	o := v.Outcome
	o.Reason = cmp.Or(o.Reason, v.problem)
	slices.Sort(v.dropped)
	o.LeftOut = slices.Concat(o.LeftOut, v.dropped[:min(len(v.dropped), maxLeftOut)])
	return o
}

func (c change) kinds() (was, is filetree.Kind) {
	if c.before != nil {
		was = c.before.file.stat.kind()
	}
	if c.after != nil {
		is = c.after.stat.kind()
	}
	return was, is
}

func count(changes []change) *tally {
	t := &tally{}
	removed := map[*original]bool{}
	for _, c := range changes {
		was, is := c.kinds()
		t.add(c.path, was, is)
		if is == "" && was != filetree.Dir {
			removed[c.before] = true
		}
	}
	for _, c := range changes {
		if c.before == nil && removed[c.after.holds] && !c.after.holds.file.written {
			t.rename()
		}
	}
	return t
}

// entry returns the change as the log has it, less the new content of a file.
func (c change) entry() entry {
	e := entry{kind: logChange, path: c.path, other: c.source}
	if o := c.before; o != nil {
		e.file, e.before, e.flags = o.file.id, o.file.stat, flagIf(o.secret, flagSecret)
		e.first, e.last = o.at, o.at
	}
	if f := c.after; f != nil {
		e.after, e.first, e.last = f.stat, cmp.Or(e.first, f.first), max(e.last, f.last)
		e.flags |= flagIf(f.unlisted, flagUnlisted) | flagIf(f.stat.isLink(), flagHasData)
		e.data = []byte(f.target)
	}
	return e
}

// logChanges also keeps some of the new contents, so that a diff can show them whatever becomes of the files.
func (s *Saver) logChanges(changes []change, isSecret func(path string) bool) (kept int64) {
	const flushAt = 256 << 10
	rank := func(c change) int {
		switch {
		case s.inGitDir(c.path):
			return 2
		case c.before == nil:
			return 1
		}
		return 0
	}
	var byRank [3][]change
	for _, c := range changes {
		byRank[rank(c)] = append(byRank[rank(c)], c)
	}
	var spent budget
	for _, c := range slices.Concat(byRank[:]...) {
		e := c.entry()
		if e.after.isFile() && !s.store.dropped {
			e.flags |= flagIf(isSecret(c.path), flagSecret)
			s.addContent(&e, c.after, &spent)
		}
		s.store.add(&e)
		if len(s.store.pending) > flushAt {
			s.flush()
		}
	}
	return int64(spent.bytes)
}

// dropUnused removes the copies of large files that were opened for writing and are as they were.
func (s *Saver) dropUnused(changes []change) {
	used := map[*file]bool{}
	for _, c := range changes {
		if c.before != nil && c.before.file.content.flags == flagCopied {
			used[c.before.file] = true
		}
	}
	for _, f := range s.files {
		if f.content.flags == flagCopied && !used[f] && os.Remove(s.dir()+"/"+f.name()) == nil {
			s.store.size -= int64(f.content.stat.size)
		}
	}
}
