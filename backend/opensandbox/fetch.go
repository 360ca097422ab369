package opensandbox

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
)

// fetch ends what a command has left running, and brings its changes back. It
// changes nothing on this host until it has all of them, whole.
func (box *sandbox) fetch(ctx context.Context, folders []folder, result *cordon.Result) error {
	var list strings.Builder
	err := box.ask(ctx, sweepScript(box.natives)+dropBackupsScript+listScript, &list, maxAnswer)
	if err != nil {
		return err
	}
	box.staged, err = parseList(list.String(), len(folders)*(filetree.MaxEntries+3))
	if err != nil {
		return err
	}
	changes, wanted := make([][]filetree.Change, len(folders)), []filetree.Entry{}
	for i, f := range folders {
		after, err := f.within(box.staged)
		if err != nil {
			return err
		}
		changes[i] = filetree.Diff(f.entries, after)
		for _, c := range changes[i] {
			if e := c.After; e.Kind == filetree.File {
				e.Path = f.place + "/" + e.Path
				wanted = append(wanted, e)
			}
		}
	}
	contents, err := box.download(ctx, wanted)
	defer contents.drop()
	if err != nil {
		return err
	}
	for i, f := range folders {
		open := func(e filetree.Entry) (io.ReadCloser, error) { return contents.open(f.place+"/"+e.Path, e.Size), nil }
		if err := f.Apply(changes[i], open, result); err != nil {
			return err
		}
	}
	return nil
}

// download returns a spool to drop, also with an error. It is nil if nothing is wanted.
func (box *sandbox) download(ctx context.Context, wanted []filetree.Entry) (*spool, error) {
	if len(wanted) == 0 {
		return nil, nil
	}
	var names strings.Builder
	for _, e := range wanted {
		names.WriteString(e.Path + "\x00")
	}
	contents, err := newSpool(wanted)
	if err == nil {
		err = box.put(ctx, "wanted", strings.NewReader(names.String()))
	}
	if err == nil {
		err = box.ask(ctx, fetchScript, contents, contents.size)
	}
	for i := 0; i < len(wanted) && err == nil; i++ {
		if e := wanted[i]; filetree.Copy(io.Discard, contents.open(e.Path, e.Size), e) != nil {
			err = fault{cordon.FailureMismatch, fmt.Sprintf("%.200q is not as it was listed", e.Path)}
		}
	}
	return contents, err
}

// within returns the part of a list that is the folder's, if that is a whole tree.
func (f folder) within(list []filetree.Entry) (entries []filetree.Entry, err error) {
	// Taking that for the removal of every file could empty the workspace by accident.
	if !slices.Contains(list, filetree.Entry{Path: f.place, Kind: filetree.Dir}) {
		return nil, fault{cordon.FailureLost, "the copy of " + f.Path + " is gone"}
	}
	size := int64(0)
	for _, e := range list {
		if name, inside := strings.CutPrefix(e.Path, f.place+"/"); inside {
			e.Path = name
			entries = append(entries, e)
			size += e.Size
			if size > filetree.MaxBytes || len(entries) > filetree.MaxEntries {
				return nil, errTooMuch
			}
		}
	}
	if err := filetree.Check(entries); err != nil {
		return nil, garbled("%v", err)
	}
	return entries, nil
}

var errTooMuch = fault{cordon.FailureOverLimit, "a folder has grown beyond 100,000 names or 1 GiB"}

// parseList reads what listScript prints. The entries are sorted, and not yet checked.
func parseList(text string, most int) (entries []filetree.Entry, err error) {
	whole := true
	next := func() (record string) {
		record, text, whole = strings.Cut(text, "\x00")
		return record
	}
	files := map[string]int{}
	for record := next(); record != ""; record = next() {
		e, ok := parseEntry(record, next())
		switch {
		case !ok || !whole:
			return nil, garbled("%.200q is not an entry of the list of files", record)
		case len(entries) == most || e.Size > filetree.MaxBytes:
			return nil, errTooMuch
		case e.Kind == filetree.File:
			files[e.Path] = len(entries)
		}
		entries = append(entries, e)
	}
	for whole && text != "" {
		sum, name, _ := strings.Cut(next(), "  ")
		if i, listed := files[name]; listed {
			entries[i].Sum = sum
		}
	}
	if !whole {
		return nil, garbled("the list of files is cut short")
	}
	filetree.Sort(entries)
	return entries, nil
}

func parseEntry(record, target string) (e filetree.Entry, ok bool) {
	fields := strings.SplitN(record, " ", 4)
	if len(fields) != 4 {
		return e, false
	}
	mode, modeErr := strconv.ParseUint(fields[1], 8, 12)
	size, sizeErr := strconv.ParseUint(fields[2], 10, 63)
	// A name beside the folders is removed before the next run.
	top, _, _ := strings.Cut(fields[3], "/")
	e.Path = fields[3]
	switch fields[0] {
	case "d":
		e.Kind = filetree.Dir
	case "l":
		e.Kind, e.Sum = filetree.Link, target
	case "f":
		e.Kind, e.Mode, e.Size = filetree.File, fs.FileMode(mode).Perm(), int64(size)
	}
	parsed := e.Kind != "" && modeErr == nil && sizeErr == nil
	return e, parsed && (top == workspaceDir || top == copiesDir)
}
