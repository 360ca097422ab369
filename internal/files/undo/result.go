package undo

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/files/filetree"
)

// maxLeftOut is how many names [cordon.Undo.LeftOut] has.
const maxLeftOut = 20

// display returns a path as a result has it.
func display(path, workspace string) string {
	if path == workspace {
		return "."
	}
	return strings.TrimPrefix(path, workspace+"/")
}

// A tally counts changes as a person would: a directory only if nothing in it has changed.
type tally struct {
	counts cordon.Undo
	// parents has the directories of the changes, and dirs how each changed directory would be counted.
	parents map[string]bool
	dirs    map[string]*int
}

func (t *tally) add(path string, was, is filetree.Kind) {
	if t.parents == nil {
		t.parents, t.dirs = map[string]bool{}, map[string]*int{}
	}
	t.parents[path[:max(strings.LastIndexByte(path, '/'), 0)]] = true
	count := &t.counts.Changed
	switch {
	case was == "":
		count = &t.counts.Added
	case is == "":
		count = &t.counts.Deleted
	}
	comesOrGoes := was == "" || is == ""
	if comesOrGoes && cmp.Or(was, is) == filetree.Dir {
		t.dirs[path] = count
	} else {
		*count++
	}
}

// rename is for a file that has been counted as deleted and as added.
func (t *tally) rename() {
	t.counts.Added--
	t.counts.Deleted--
	t.counts.Renamed++
}

func (t *tally) result(o Outcome) *cordon.Undo {
	for dir, count := range t.dirs {
		if !t.parents[dir] {
			*count++
		}
	}
	undo := t.counts
	undo.Saved, undo.Reason = o.Reason == "", o.Reason
	undo.LeftOut = slices.Clone(o.LeftOut[:min(len(o.LeftOut), maxLeftOut)])
	return &undo
}

func tooLarge(saving cordon.Saving, path string) string {
	const format = "%s did not fit in the %s that max_size under [undo] allows one run"
	return fmt.Sprintf(format, display(path, saving.Workspace), textfmt.Size(saving.MaxSize))
}

func unsaved(saving cordon.Saving, path string, err error) string {
	if cause := errors.Unwrap(err); cause != nil {
		err = cause // without a path of the state directory
	}
	return fmt.Sprintf("%s could not be saved: %v", display(path, saving.Workspace), err)
}
