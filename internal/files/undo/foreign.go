package undo

import (
	"cmp"
	"path"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// Folders is [filetree.Folders] with a workspace that saves what its Apply changes, if the command asks for that.
func Folders(backend string, cmd cordon.Command, policy cordon.Policy) ([]filetree.Folder, error) {
	folders, err := filetree.Folders(backend, policy, cmd.Env)
	if err != nil || cmd.Saving.Dir == "" || folders[0].Source != cmd.Saving.Workspace {
		return folders, err
	}
	a := &arrival{Run: Run{Record: newRecord(cmd, policy)}, folder: folders[0]}
	folders[0].Around = a.around
	return folders, nil
}

// An arrival is the changes that come back from another backend. They are hashed already, so it makes a journal at once.
type arrival struct {
	Run
	folder filetree.Folder
	// size counts the old contents, and kept the new ones.
	size, kept int64
}

const (
	// maxSmall is the size of the largest file whose lines a diff shows.
	maxSmall = 1 << 20
	// A run's own new files are copied only for its diff, so only up to these many files and bytes.
	maxKeptFiles = 2000
	maxKeptBytes = 32 << 20
)

func (a *arrival) around(changes []filetree.Change, result *cordon.Result, apply func()) {
	if len(changes) == 0 {
		apply()
		return
	}
	lock, err := a.create()
	if err != nil {
		apply()
		result.Undo = &cordon.Undo{Reason: unsaved(a.Saving, a.folder.Source, err)}
		return
	}
	a.Journal = newJournal(a.dir())
	a.Journal.Unsynced = true
	a.fail(a.folder.Source, a.Journal.Create())

	began := time.Now().UnixNano()
	before := map[string]filetree.Entry{}
	for _, c := range changes {
		before[c.After.Path] = a.describe(c.After.Path, a.saveOld)
	}
	apply()
	a.addConflictFiles(before, result.Conflicts)
	a.Ended = time.Now()

	var counted tally
	for name, was := range before {
		is := a.describe(name, a.keepNew)
		if was.Same(is) && was.Sum == is.Sum {
			continue
		}
		c := filetree.Change{Before: was, After: is, Touched: [2]int64{began, began}}
		c.Secret = a.folder.Rules.MayHoldSecret(is.Path)
		a.Journal.Changes = append(a.Journal.Changes, c)
		counted.add(is.Path, was.Kind, is.Kind)
	}
	for _, origin := range filetree.Renames(a.Journal.Changes) {
		if origin.Before.Kind != filetree.Dir {
			counted.rename()
		}
	}
	a.fail(a.folder.Source, a.save())
	result.Undo = counted.result(a.Outcome)
	_ = lock.Close()
	if len(a.Journal.Changes) == 0 && a.Reason == "" {
		_, _ = statedir.RemoveSaved(a.dir()) // or it is evicted
		return
	}
	a.noteSaved(a.size + a.kept)
}

// addConflictFiles adds the names under which Apply has kept the command's versions.
func (a *arrival) addConflictFiles(before map[string]filetree.Entry, conflicts []string) {
	if len(conflicts) >= filetree.MaxListed {
		a.Reason = cmp.Or(a.Reason, "it had too many conflicts")
	}
	for _, name := range conflicts {
		for ; strings.Contains(name, ".conflict-"); name = path.Dir(name) {
			if _, known := before[name]; !known && isNew(before, name) {
				before[name] = filetree.Entry{Path: path.Join(a.folder.Source, name)}
			}
		}
	}
}

// isNew is false for a directory that has a changed name below it, and so only happens to be named like a conflict.
func isNew(before map[string]filetree.Entry, dir string) bool {
	for name, was := range before {
		if was.Kind != "" && strings.HasPrefix(name, dir+"/") {
			return false
		}
	}
	return true
}

// describe returns what a name holds now, with its absolute path. It has keep save a file.
func (a *arrival) describe(name string, keep func(filetree.Directory, *filetree.Entry) error) filetree.Entry {
	full := path.Join(a.folder.Source, name)
	e := filetree.Entry{Path: full}
	err := filetree.InRoot(a.folder.Source, func(top filetree.Directory) error {
		return top.In(path.Dir(name), func(dir filetree.Directory) error {
			info, err := dir.Lookup(path.Base(name))
			if err != nil {
				return err
			}
			e, err = dir.Describe(full, info, mayBeIndex(full))
			if err != nil || e.Kind != filetree.File {
				return err
			}
			return keep(dir, &e)
		})
	})
	if !filetree.IsGone(err) {
		a.fail(full, err)
	}
	return e
}

func (a *arrival) saveOld(dir filetree.Directory, e *filetree.Entry) error {
	if a.size+e.Size > a.Saving.MaxSize {
		a.Reason = cmp.Or(a.Reason, tooLarge(a.Saving, e.Path))
		return nil
	}
	a.size += e.Size
	if file, err := dir.OpenRegular(path.Base(e.Path)); err == nil {
		e.Attributes = filetree.AttributesOf(file)
		_ = file.Close()
	}
	return a.Journal.CopyContent(dir, *e)
}

func (a *arrival) keepNew(dir filetree.Directory, e *filetree.Entry) error {
	fits := e.Size <= maxSmall && a.kept < maxKeptBytes && len(a.Journal.Changes) < maxKeptFiles
	if fits || e.Staged != "" {
		a.kept += e.Size
		_ = a.Journal.CopyContent(dir, *e) // or else the diff reads the workspace
	}
	return nil
}

func (a *arrival) fail(path string, err error) {
	if err != nil {
		a.Reason = cmp.Or(a.Reason, unsaved(a.Saving, path, err))
	}
}

func mayBeIndex(file string) bool { return strings.HasSuffix(file, "/index") }
