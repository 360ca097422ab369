package preview

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/policy/access"
)

const (
	// maxPatched is the size of the largest file whose lines are shown, and maxPatches bounds them all.
	maxPatched = 1 << 20
	maxPatches = 32 << 20
)

// The values of [cordon.Change.Status].
const (
	added   = "added"
	changed = "changed"
	deleted = "deleted"
	renamed = "renamed"
)

// The values of [cordon.Change.Omitted].
const (
	omittedBinary      = "binary"
	omittedLarge       = "large"
	omittedUnavailable = "unavailable"
)

// A listedChange is a change as a person sees it. origin is that of the old name if it was renamed, and else source.
type listedChange struct {
	cordon.Change
	source, origin filetree.Change
}

func fileState(e filetree.Entry) *cordon.FileState {
	switch e.Kind {
	case "":
		return nil
	case filetree.Link:
		return &cordon.FileState{Type: string(e.Kind), Target: e.Sum}
	default:
		return &cordon.FileState{Type: string(e.Kind), Mode: octal(e.Mode), Size: e.Size}
	}
}

// octal writes a mode as chmod takes it.
func octal(mode fs.FileMode) string {
	bits := uint32(mode.Perm())
	for i, bit := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if mode&bit != 0 {
			bits |= 0o1000 << i
		}
	}
	return fmt.Sprintf("%04o", bits)
}

// list returns the changes as a person sees them, with git's own files last.
func list(j *filetree.Journal) []listedChange {
	origins := filetree.Renames(j.Changes)
	movedAway, hasChildren := map[filetree.Location]bool{}, map[filetree.Location]bool{}
	for _, origin := range origins {
		movedAway[origin.At()] = true
	}
	for _, c := range j.Changes {
		hasChildren[c.At().Parent()] = true
	}
	var own, gits []listedChange
	for _, c := range j.Changes {
		at := c.At()
		isImplied := hasChildren[at] && impliedByChildren(c)
		if movedAway[at] || isImplied || c.Before.Same(c.After) {
			continue
		}
		listed := describe(j.Roots, c, origins)
		if at.Root > 0 || strings.Contains("/"+at.Path, "/.git/") {
			gits = append(gits, listed)
		} else {
			own = append(own, listed)
		}
	}
	return slices.Concat(own, gits)
}

// impliedByChildren is true for a directory that comes or goes with its files, unless it lets anyone write.
func impliedByChildren(c filetree.Change) bool {
	return c.Removes() || c.Adds() && c.After.Mode&0o002 == 0
}

func describe(roots filetree.Roots, c filetree.Change, origins map[filetree.Location]filetree.Change) listedChange {
	listed := listedChange{source: c, origin: c}
	listed.Path = roots.Display(c.At())
	origin, isRename := origins[c.At()]
	switch {
	case isRename:
		listed.Status = renamed
		listed.From = roots.Display(origin.At())
		listed.origin = origin
	case c.Adds():
		listed.Status = added
	case c.Removes():
		listed.Status = deleted
	default:
		listed.Status = changed
	}
	listed.Before = fileState(listed.origin.Before)
	listed.After = fileState(c.After)
	return listed
}

// Diff returns a preview's changes, also once it is applied. It shows no line of what hide covers.
func (s *Store) Diff(run string, hide []string) (changes []cordon.Change, err error) {
	err = s.with(run, func(p *stored) (err error) {
		changes, err = p.diff(hide)
		return err
	})
	return changes, err
}

func (p *stored) diff(hide []string) (changes []cordon.Change, err error) {
	transaction, err := p.journal.Plan(filetree.Intent{})
	if err != nil {
		return nil, err
	}
	var conflicts []filetree.Location
	if p.isOpen() {
		conflicts, _ = transaction.Conflicts() // apply says what cannot be read
	}
	return diffOf(p.journal, conflicts, p.hides(hide)), nil
}

func diffOf(j *filetree.Journal, conflicting []filetree.Location, hidden func(path string) bool) []cordon.Change {
	changes, conflicts := []cordon.Change{}, map[filetree.Location]bool{}
	for _, at := range conflicting {
		conflicts[at] = true
	}
	inConflict := func(c filetree.Change) bool { return conflicts[c.At()] || c.At().Below(conflicts) }
	room := maxPatches
	for _, c := range list(j) {
		c.Conflict = inConflict(c.source) || inConflict(c.origin)
		switch {
		case c.Status == renamed || !changesLines(c.source):
		case c.source.Secret || hidden(j.Roots.Full(c.source.At())):
			c.Omitted = omittedUnavailable
		default:
			c.Patch, c.Omitted = hunks(j, c.source, room)
		}
		changes = append(changes, c.Change)
		room -= len(c.Patch)
	}
	return changes
}

// hides tells the paths that were hidden after the run.
func (p *stored) hides(hide []string) func(path string) bool {
	policy, _ := access.Tighten(p.Policy, cordon.Policy{Files: cordon.Files{Hide: hide}})
	rules, err := access.Compile(policy, nil)
	if err != nil {
		// A new pattern might cover any path.
		hidesMore := len(policy.Files.Hide) > len(p.Policy.Files.Hide)
		return func(string) bool { return hidesMore }
	}
	return func(path string) bool { return !rules.At(path).ShowsHost() }
}

func changesLines(c filetree.Change) bool {
	if c.Before.Kind == filetree.File && c.After.Kind == filetree.File {
		return c.Before.Sum != c.After.Sum
	}
	return c.Before.Kind == filetree.File || c.After.Kind == filetree.File
}

// hunks returns a change's part of a unified diff, or why it has none.
func hunks(j *filetree.Journal, c filetree.Change, room int) (patch, omitted string) {
	var texts [2]bytes.Buffer
	for i, e := range []filetree.Entry{c.Before, c.After} {
		if e.Kind != filetree.File {
			continue
		}
		err := readText(j, &texts[i], c.At(), e)
		switch {
		case err != nil:
			return "", omittedUnavailable
		case bytes.IndexByte(texts[i].Bytes(), 0) >= 0:
			return "", omittedBinary
		case e.Size > maxPatched || room <= 0:
			omitted = omittedLarge
		}
	}
	if omitted != "" {
		return "", omitted
	}
	whole := string(diff.Diff("a", texts[0].Bytes(), "b", texts[1].Bytes()))
	return whole[max(strings.Index(whole, "@@"), 0):], ""
}

// readText reads a file, or enough of a large one to tell whether it is binary.
func readText(j *filetree.Journal, to *bytes.Buffer, at filetree.Location, e filetree.Entry) error {
	const sniffed = 8000 // as git does
	content, err := j.OpenContent(e)
	if err != nil {
		// Until an apply, the content of a deleted file is in the workspace.
		err = j.Roots.In(at.Parent(), func(dir filetree.Directory) (err error) {
			content, err = dir.OpenRegular(at.Name())
			return err
		})
	}
	if err != nil {
		return err
	}
	defer content.Close()
	if e.Size <= maxPatched {
		return filetree.Copy(to, content, e)
	}
	_, err = io.CopyN(to, content, sniffed)
	return err
}
