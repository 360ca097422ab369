package filetree

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
)

// Content opens the new content of a file. Apply checks it against the entry.
type Content func(Entry) (io.ReadCloser, error)

// An applying is one call of Apply.
type applying struct {
	Folder
	top     *os.Root
	content Content
	// folded has, in lower case, the names that the changes make.
	folded map[string]bool
	// asides has the conflict folder that stands in for each folder that has gone.
	asides map[string]string

	err                error
	changed, conflicts []string
	// folders has the changed names that were no file before or after.
	folders []string
	denials []cordon.Denial
}

func (f Folder) applying(changes []Change, content Content) *applying {
	a := &applying{Folder: f, content: content, folded: map[string]bool{}, asides: map[string]string{}}
	for _, c := range changes {
		if c.After.Kind != "" {
			a.folded[strings.ToLower(c.After.Path)] = true
		}
	}
	return a
}

// Apply makes a command's changes on this host, and adds to the result. A change
// that the policy forbids is dropped, and is a denial. Where this host's file is
// no longer Before, it stays, and the command's version goes beside it. A file
// is not removed if it may have been moved to a denied name, and none is after an error.
func (f Folder) Apply(changes []Change, content Content, result *cordon.Result) (err error) {
	a := f.applying(changes, content)
	for _, c := range changes {
		if e := c.After; e.Path != c.Before.Path || !e.wellFormed() && (e.Kind != "" || !(Entry{Path: e.Path, Kind: Dir}).wellFormed()) {
			return fmt.Errorf("the change of %.200q is malformed", e.Path)
		}
	}
	if a.top, err = f.In("."); err != nil {
		return err
	}
	defer a.top.Close()
	changes = slices.Clone(changes)
	sortChanges(changes)
	a.all(changes)
	a.report(result)
	return a.err
}

// all writes before it removes, as a removal may be one half of a move.
func (a *applying) all(changes []Change) {
	var denied []Change
	changes = slices.DeleteFunc(changes, func(c Change) bool {
		forbidden := a.forbidden(c)
		if forbidden {
			denied = append(denied, c)
		}
		return forbidden
	})
	if len(denied) > 0 {
		changes = a.holdBack(changes, denied)
	}
	waits := map[string]bool{}
	for _, c := range changes {
		if name := c.After.Path; c.After.Kind != "" {
			waits[name] = waits[path.Dir(name)] || !a.change(c, false)
		}
	}
	written := a.err == nil
	for _, c := range slices.Backward(changes) {
		if c.After.Kind == "" && written {
			a.change(c, true)
		}
	}
	for _, c := range changes {
		if waits[c.After.Path] {
			a.change(c, true)
		}
	}
}

// change leaves a name that is not free for its last try, as a removal may free
// it: that of a folder's content, or of another spelling on a host that ignores case.
func (a *applying) change(c Change, last bool) (done bool) {
	name, base := c.After.Path, path.Base(c.After.Path)
	dir, err := Descend(a.top, path.Dir(name))
	if err != nil {
		if last && c.After.Kind != "" {
			a.conflict(c.After) // its folder has gone, or was not made
		}
		return last
	}
	defer dir.Close()
	now, err := describe(dir, name, MaxBytes)
	if _, absent := dir.Lstat(base); now.Kind == "" && absent == nil {
		now.Kind = special
	}
	switch asBefore := err == nil && now == c.Before; {
	case !last && (!asBefore || now.Kind == Dir):
		return false
	case err == nil && now == c.After:
	case !asBefore:
		a.conflict(c.After)
	case (now.Kind == Dir || c.After.Kind == Dir || c.After.Kind == "") && now.Kind != "" && dir.Remove(base) != nil:
		// A folder stays without a word for what is hidden or protected in it.
		if now.Kind != Dir || c.After.Kind != "" {
			a.conflict(c.After)
		}
	case a.try(a.put(dir, base, c.After)):
		if kinds := []Kind{now.Kind, c.After.Kind}; slices.Contains(kinds, File) || slices.Contains(kinds, Link) {
			a.changed = append(a.changed, name)
		} else {
			a.folders = append(a.folders, name)
		}
	}
	return true
}

// try keeps the first error. The other changes are still worth making.
func (a *applying) try(err error) (ok bool) {
	a.err = cmp.Or(a.err, err)
	return err == nil
}

// put never leaves half a file under the name.
func (a *applying) put(dir *os.Root, name string, e Entry) (err error) {
	temp := ".cordon-" + rand.Text()
	switch e.Kind {
	case Dir:
		return dir.Mkdir(name, 0o777)
	case Link:
		err = dir.Symlink(e.Sum, temp)
	case File:
		err = a.write(dir, temp, e, attributesOf(dir, name))
	default:
		return nil
	}
	if err == nil {
		err = dir.Rename(temp, name)
	}
	if err != nil {
		_ = dir.Remove(temp)
		return fmt.Errorf("write %s: %w", e.Path, err)
	}
	return nil
}

// attributesOf returns the extended attributes of the file that is being replaced, if there is one.
func attributesOf(dir *os.Root, name string) Xattrs {
	file, err := OpenFile(dir, name)
	if err != nil {
		return nil
	}
	defer file.Close()
	return ReadXattrs(file)
}

func (a *applying) write(dir *os.Root, name string, e Entry, attributes Xattrs) error {
	from, err := a.content(e)
	if err != nil {
		return err
	}
	defer from.Close()
	file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// The content comes as a stream, which does not say where a sparse file had its holes.
	err = WriteSparse(file, func(to io.Writer) error { return Copy(to, from, e) })
	return errors.Join(err, attributes.Write(file), file.Chmod(e.Mode&fs.ModePerm), file.Close())
}

// The most that a result lists.
const (
	maxChanged = 1000
	maxDenials = 100
)

func (a *applying) report(r *cordon.Result) {
	if a.Rules == nil {
		return
	}
	implied := map[string]bool{}
	for _, name := range slices.Concat(a.changed, a.folders) {
		implied[path.Dir(name)] = true
	}
	changed := append(slices.DeleteFunc(a.folders, func(name string) bool { return implied[name] }), a.changed...)
	inGit := func(name string) int { return min(strings.Count("/"+name, "/.git/"), 1) }
	slices.Sort(changed)
	slices.SortStableFunc(changed, func(x, y string) int { return inGit(x) - inGit(y) })
	kept := min(len(changed), maxChanged)
	r.Changed, r.ChangedOmitted = append([]string{}, changed[:kept]...), len(changed)-kept
	r.Conflicts = a.conflicts[:min(len(a.conflicts), maxChanged)]
	Deny(r, a.Rules, a.denials)
}
