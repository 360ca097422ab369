package undo

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// A resolver makes a journal of a log.
type resolver struct {
	*Run
	log *os.File
	// saver is as it was when the log's last entry was written.
	saver *Saver
	// changes are the log's own if it has ended, and otherwise those that a survey finds now.
	changes []entry
	ended   bool
}

func (r *Run) resolve() error {
	x, err := r.readLog()
	if errors.Is(err, fs.ErrNotExist) {
		return r.saveUnknown()
	}
	if err != nil {
		return err
	}
	defer x.log.Close()
	if !x.ended {
		x.surveyNow()
	}
	r.Outcome = x.saver.Outcome
	if err := r.Journal.Create(); err != nil {
		return err
	}
	if err := x.describeAll(); err != nil || r.Running {
		return err
	}
	if err := r.save(); err != nil {
		return err
	}
	// The journal has other names for what it needs. What stays here is evicted with it.
	for _, f := range x.saver.files {
		if f.content.flags&(flagLinked|flagCopied) != 0 {
			_ = os.Remove(filepath.Join(r.dir(), f.name()))
		}
	}
	_ = os.Remove(x.log.Name())
	return nil
}

func (r *Run) readLog() (*resolver, error) {
	log, err := os.Open(filepath.Join(r.dir(), logFile))
	if err != nil {
		return nil, err
	}
	home := account.Of(r.Policy.Host).Home()
	s := &Saver{Record: r.Record, home: home, repo: gitrepo.Find(r.Saving.Workspace, home)}
	s.store.record, s.store.dropped = &s.Record, true
	x := &resolver{Run: r, log: log, saver: s}
	if err := readLog(log, x.replay); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return x, nil
}

func (x *resolver) replay(e *entry) {
	s := x.saver
	switch e.kind {
	case logName:
		x.replayName(e)
	case logContent:
		c := content{flags: e.flags, stat: e.before, dataAt: e.dataAt, attributes: e.other, why: e.path}
		x.file(e).content = c
	case logAltered:
		f := x.file(e)
		f.altered, f.written = true, e.flags&flagWritten != 0
	case logMoving:
		s.moving = e
	case logMoved:
		if s.moving != nil && e.flags&flagHappened != 0 {
			s.move(s.moving.other, s.moving.path)
		}
		s.moving = nil
	case logLeftOut:
		if !slices.Contains(s.LeftOut, e.other) {
			s.LeftOut = append(s.LeftOut, e.other)
		}
	case logReason:
		s.Reason = e.other
	case logChange:
		x.changes = append(x.changes, *e)
	case logRewritten:
		if s.Rewritten == nil {
			s.Rewritten = map[string]int64{}
		}
		s.Rewritten[e.path] = int64(e.after.modified)
	case logEnd:
		x.ended, s.Reason, s.Ended = true, e.other, time.Unix(0, int64(e.last))
	}
}

// file returns the one that an entry is about. The log has them in the order of their IDs.
func (x *resolver) file(e *entry) *file {
	s := x.saver
	if e.file == 0 || e.file > uint64(len(s.files))+1 {
		return &file{stat: e.before}
	}
	if e.file > uint64(len(s.files)) {
		s.files = append(s.files, &file{id: e.file, stat: e.before})
		if e.before.isFile() && e.before.links > 1 {
			s.share(s.files[e.file-1])
		}
	}
	return s.files[e.file-1]
}

func (x *resolver) replayName(e *entry) {
	n := x.saver.at(e.path)
	n.first, n.last = cmp.Or(n.first, e.first), e.first
	if e.other == "" {
		x.saver.hold(n, nil)
		n.unlisted = true // the log has nothing of what the run made in it
		return
	}
	x.saver.hold(n, &original{path: e.other, file: x.file(e), secret: e.flags&flagSecret != 0, at: e.first})
}

// surveyNow is for a run that goes on, or whose Cordon was killed.
func (x *resolver) surveyNow() {
	s := x.saver
	s.Ended, s.Killed = time.Now(), !x.Running
	info, err := x.log.Stat()
	if err == nil && s.Killed {
		// The command went on until the next heartbeat was due, and a little after Cordon's death.
		s.Ended = earliest(s.Ended, info.ModTime().Add(2*heartbeatEvery))
	}
	s.Settle(false)
	s.store.log, s.store.written = x.log, 1<<62
	v, changes := s.survey(false)
	s.store.forgetDir()
	s.Outcome, x.changes = v.outcome(), nil
	for _, c := range changes {
		x.changes = append(x.changes, c.entry())
	}
}

func (x *resolver) describeAll() error {
	changes := make([]filetree.Change, len(x.changes))
	byPath, unknown := map[string]*filetree.Entry{}, map[string][]*filetree.Entry{}
	for i := range x.changes {
		e, c := &x.changes[i], &changes[i]
		*c = filetree.Change{Before: entryOf(e.path, e.before), After: entryOf(e.path, e.after)}
		c.Touched, c.Secret = [2]int64{int64(e.first), int64(e.last)}, e.flags&flagSecret != 0
		byPath[e.path] = &c.After
		if err := x.describeAfter(e, &c.After); err != nil {
			return err
		}
		if strings.HasPrefix(c.After.Sum, unknownSum) && c.After.Kind == filetree.File {
			unknown[c.After.Stamp] = append(unknown[c.After.Stamp], &c.After)
		}
	}
	x.askLaterRuns(unknown)
	for i := range x.changes {
		if err := x.describeBefore(&x.changes[i], &changes[i].Before, byPath); err != nil {
			return err
		}
	}
	// An index with the same files staged may still name objects that the run wrote.
	x.Journal.Changes = slices.DeleteFunc(changes, func(c filetree.Change) bool {
		return c.Before.Same(c.After) && c.Before.Sum == c.After.Sum
	})
	filetree.SortChanges(x.Journal.Changes)
	return nil
}

func entryOf(path string, s stat) filetree.Entry {
	e := filetree.Entry{Path: path, Kind: s.kind()}
	if !s.exists() {
		return e
	}
	e.Modified, e.Owner = int64(s.modified), filetree.Owner{UID: int(s.user), GID: int(s.group), Known: true}
	if !s.isLink() {
		e.Mode = modeOf(s.mode)
	}
	if s.isFile() {
		e.Size, e.Stamp = int64(s.size), s.stamp()
		e.Sum = unknownSum + e.Stamp
	}
	if s.isFile() && s.links > 1 {
		e.Inode = s.inode
	}
	return e
}

func modeOf(bits uint64) fs.FileMode {
	mode := fs.FileMode(bits) & fs.ModePerm
	for i, bit := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if bits&(unix.S_ISVTX<<i) != 0 {
			mode |= bit
		}
	}
	return mode
}

func (x *resolver) read(at, size int64) ([]byte, error) {
	data := make([]byte, size)
	_, err := x.log.ReadAt(data, at)
	return data, err
}

func (x *resolver) describeAfter(e *entry, after *filetree.Entry) (err error) {
	if e.flags&flagUnlisted != 0 {
		x.Unlisted = append(x.Unlisted, e.path)
	}
	data := e.data
	if e.dataSize > 0 {
		data, err = x.read(e.dataAt, e.dataSize)
	}
	switch {
	case err != nil:
		return err
	case after.Kind == filetree.Link, e.flags&flagHashed != 0:
		after.Sum = string(data)
	case after.Kind != filetree.File:
	case e.flags&flagHasData != 0:
		return x.Journal.AddBytes(data, after, mayBeIndex(e.path))
	case x.Killed && int64(e.after.changed) > x.Ended.UnixNano():
		// Somebody else may have changed it. With no stamp, no later run vouches for it either.
		after.Stamp = ""
	default:
		x.hashPresent(after)
	}
	return nil
}

// hashPresent gives an entry the sum of the workspace's file, if that has not changed.
func (x *resolver) hashPresent(e *filetree.Entry) {
	parent, name := splitPath(e.Path)
	_ = inDir(parent, x.Saving.Workspace, func(dir filetree.Directory) error {
		info, err := dir.Lookup(name)
		if info == nil || stampOf(info) != e.Stamp {
			return err
		}
		now, err := dir.Describe(e.Path, info, mayBeIndex(e.Path))
		again, _ := dir.Lookup(name)
		if err == nil && again != nil && again.ModTime().Equal(info.ModTime()) {
			e.Sum, e.Size, e.Staged = now.Sum, now.Size, now.Staged
		}
		if now.Staged != "" {
			return x.Journal.CopyContent(dir, now)
		}
		return err
	})
}

func stampOf(info fs.FileInfo) string {
	raw := info.Sys().(*syscall.Stat_t)
	s := stat{inode: raw.Ino, size: uint64(raw.Size), modified: uint64(raw.Mtim.Nano()), changed: uint64(raw.Ctim.Nano())}
	return s.stamp()
}

// askLaterRuns finds the sums of files that have changed since, if it was a run that changed them.
func (x *resolver) askLaterRuns(unknown map[string][]*filetree.Entry) {
	delete(unknown, "")
	if len(unknown) == 0 || x.Running {
		return
	}
	x.eachSince(x.Ended, func(later *Run) {
		if len(unknown) == 0 || !later.Began.After(x.Began) || !later.mayHaveAny(unknown) {
			return
		}
		if later.Load() != nil {
			return
		}
		for _, c := range later.Journal.Changes {
			for _, known := range []filetree.Entry{c.Before, c.After} {
				if len(unknown[known.Stamp]) == 0 || strings.HasPrefix(known.Sum, unknownSum) {
					continue
				}
				for _, e := range unknown[known.Stamp] {
					e.Sum, e.Size, e.Staged = known.Sum, known.Size, known.Staged
				}
				x.Journal.Borrow(later.Journal, known)
				delete(unknown, known.Stamp)
			}
		}
	})
}

// mayHaveAny spares hashing a run that has none of these stamps.
func (r *Run) mayHaveAny(stamps map[string][]*filetree.Entry) (found bool) {
	log, err := os.Open(filepath.Join(r.dir(), logFile))
	if err != nil {
		return true // it is hashed already
	}
	defer log.Close()
	_ = readLog(log, func(e *entry) { found = found || e.before.isFile() && stamps[e.before.stamp()] != nil })
	return found
}

func (x *resolver) describeBefore(e *entry, before *filetree.Entry, after map[string]*filetree.Entry) error {
	if before.Kind != filetree.File && before.Kind != filetree.Link {
		return nil
	}
	if e.before.user != ownUser() && ownUser() != 0 {
		before.Mode &^= fs.ModeSetuid | fs.ModeSetgid // it comes back as this user's
	}
	if source := after[e.other]; source != nil {
		before.Sum, before.Size, before.Staged = source.Sum, source.Size, source.Staged
		return nil
	}
	f := x.file(e)
	c := &f.content
	before.Attributes = c.attributes
	switch c.flags {
	case flagHasData:
		data, err := x.read(c.dataAt, int64(c.stat.size))
		if err != nil || before.Kind == filetree.Link {
			before.Sum = string(data)
			return err
		}
		return x.Journal.AddBytes(data, before, mayBeIndex(e.path))
	case flagLinked, flagCopied:
		return x.describeSavedFile(f, before)
	}
	x.Reason = cmp.Or(x.Reason, c.why, display(e.path, x.Saving.Workspace)+" was not saved")
	return nil
}

// describeSavedFile does not take a hard link for the old content if somebody has written to it since.
func (x *resolver) describeSavedFile(f *file, before *filetree.Entry) error {
	path := filepath.Join(x.dir(), f.name())
	var raw unix.Stat_t
	_ = unix.Lstat(path, &raw) // or it is no file
	now, then := statOf(&raw), f.content.stat
	rewritten := f.content.flags == flagLinked && now.modified != then.modified
	if !now.isFile() || now.size != then.size || rewritten {
		const why = " was written through an open descriptor after it was removed, or its saved copy is damaged"
		x.Reason = cmp.Or(x.Reason, display(before.Path, x.Saving.Workspace)+why)
		return nil
	}
	if now.mode&unix.S_IRUSR == 0 {
		_ = os.Chmod(path, 0o600) // or reading it fails
	}
	if f.content.flags == flagLinked {
		if file, err := os.Open(path); err == nil {
			before.Attributes = filetree.AttributesOf(file)
			_ = file.Close()
		}
	}
	before.Size = int64(now.size)
	return x.Journal.AddFile(path, before, mayBeIndex(before.Path))
}
