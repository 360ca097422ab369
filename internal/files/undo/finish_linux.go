package undo

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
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
		case gitrepo.InDotGit(c.path) || s.inRepo(c.path):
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

// A budget bounds what is read of a run's new files. The rest are known by their stamps, and are hashed when needed.
type budget struct{ files, movedAlong, bytes uint64 }

func (b *budget) spend(f *found) bool {
	const maxHashed, maxMovedAlong = 16 << 20, 100
	if b.files >= maxKeptFiles || b.bytes >= maxKeptBytes || f.stat.size > maxHashed {
		return false
	}
	if f.holds != nil && f.holds.file.id == 0 {
		b.movedAlong++
		if b.movedAlong > maxMovedAlong {
			return false
		}
	}
	b.files, b.bytes = b.files+1, b.bytes+f.stat.size
	return true
}

// addContent gives an entry the new content of a small file, or the sum of another.
func (s *Saver) addContent(e *entry, f *found, spent *budget) {
	// Its times change with each `git status`, so only its content can tell that it is the same.
	isIndex := mayBeIndex(e.path) && (gitrepo.InDotGit(e.path) || s.inRepo(e.path)) && f.stat.size <= gitrepo.MaxIndex
	if !spent.spend(f) && !isIndex {
		return
	}
	if isIndex || f.stat.size <= maxSmall {
		if data, ok := s.store.readPresent(e.path, &f.stat); ok {
			e.data, e.flags = data, e.flags|flagHasData
			return
		}
	}
	if sum := s.hashPresent(e.path, &f.stat); sum != "" {
		e.data, e.flags = []byte(sum), e.flags|flagHashed
	}
}

// hashPresent returns "" unless the file is still as now describes it. It gets past modes that keep the owner out.
func (s *Saver) hashPresent(path string, now *stat) (sum string) {
	parent, name := splitPath(path)
	_ = inDir(parent, s.Saving.Workspace, func(in filetree.Directory) error {
		dir, err := in.Open(".")
		if err != nil {
			return err
		}
		defer dir.Close()
		fd, err := openToRead(int(dir.Fd()), name, now)
		if err != nil {
			return err
		}
		defer release(fd, now)
		hash := sha256.New()
		_, err = io.Copy(hash, io.LimitReader(&descriptorReader{fd: fd}, int64(now.size)))
		var raw unix.Stat_t
		if err := cmp.Or(err, unix.Fstat(fd, &raw)); err != nil {
			return err
		}
		is := statOf(&raw)
		is.changed = now.changed // which regaining access has moved
		if is == *now {
			sum = hex.EncodeToString(hash.Sum(nil))
		}
		return nil
	})
	return sum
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
