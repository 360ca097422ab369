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

// A shown change is one as a person sees it. origin is that of the old name, if it was renamed.
type shown struct {
	cordon.Change
	source, origin change
}

func (k *kept) shown(at spot) string {
	if at.Top == 0 {
		return at.Path
	}
	return k.full(at)
}

func (e entry) state() *cordon.FileState {
	mode := uint32(e.Mode.Perm())
	for i, bit := range []fs.FileMode{fs.ModeSticky, fs.ModeSetgid, fs.ModeSetuid} {
		if e.Mode&bit != 0 {
			mode |= 0o1000 << i
		}
	}
	switch e.Kind {
	case "":
		return nil
	case filetree.Link:
		return &cordon.FileState{Type: string(e.Kind), Target: e.Sum}
	default:
		return &cordon.FileState{Type: string(e.Kind), Mode: fmt.Sprintf("%04o", mode), Size: e.Size}
	}
}

// list leaves out a folder that comes or goes with its files, unless it lets anyone write. It puts git's own files last.
func (k *kept) list() (list []shown) {
	origins, filled := renames(k.changes), map[spot]bool{}
	moved := map[spot]bool{}
	for _, c := range k.changes {
		if filled[c.parent()] = true; origins[c.spot].Path != "" {
			moved[origins[c.spot].spot] = true
		}
	}
	for _, c := range k.changes {
		s := shown{Change: cordon.Change{Path: k.shown(c.spot), Status: changed, Before: c.Before.state(), After: c.After.state()}, source: c, origin: c}
		switch origin, isRename := origins[c.spot]; {
		case moved[c.spot] || filled[c.spot] && (c.Before.Kind == "" && c.After.Mode&0o002 == 0 || c.After.Kind == ""):
			continue
		case isRename:
			s.Status, s.From, s.Before, s.origin = renamed, k.shown(origin.spot), origin.Before.state(), origin
		case c.Before.Kind == "":
			s.Status = added
		case c.After.Kind == "":
			s.Status = deleted
		}
		list = append(list, s)
	}
	rank := func(s shown) int { return min(s.source.Top+strings.Count("/"+s.Path, "/.git/"), 1) }
	slices.SortStableFunc(list, func(a, b shown) int { return rank(a) - rank(b) })
	return list
}

// renames returns, for each added file or link, a deleted one with the same content.
// One of the same name comes first, and an empty file needs that.
func renames(changes []change) map[spot]change {
	origins, used := map[spot]change{}, map[spot]bool{}
	for _, byName := range []bool{true, false} {
		key := func(c change, e entry) string {
			return string(e.Kind) + "\x00" + e.Sum + "\x00" + map[bool]string{true: c.name()}[byName]
		}
		left := map[string][]change{}
		for _, c := range changes {
			if e := c.Before; c.After.Kind == "" && e.Sum != "" && !used[c.spot] && (byName || e.Size > 0 || e.Kind == filetree.Link) {
				left[key(c, e)] = append(left[key(c, e)], c)
			}
		}
		for _, c := range changes {
			if from := left[key(c, c.After)]; c.Before.Kind == "" && len(from) > 0 && origins[c.spot].Path == "" {
				origins[c.spot], used[from[0].spot], left[key(c, c.After)] = from[0], true, from[1:]
			}
		}
	}
	return origins
}

// Diff returns a preview's changes, also once it is applied. It shows no line of what hide covers.
func (s *Store) Diff(run string, hide []string) (changes []cordon.Change, err error) {
	err = s.with(run, func(k *kept) error {
		w, err := k.newSwap(journal{})
		if err != nil {
			return err
		}
		conflicts := map[spot]bool{}
		if k.state == stateOpen {
			list, _ := w.conflicts() // apply says what cannot be read
			for _, at := range list {
				conflicts[at] = true
			}
		}
		hidden, room := k.hides(hide), maxPatches
		for _, c := range k.list() {
			c.Conflict = slices.ContainsFunc([]spot{c.source.spot, c.origin.spot}, func(at spot) bool { return conflicts[at] || at.below(conflicts) })
			if c.Status != renamed {
				c.Patch, c.Omitted = w.patch(c.source, room, hidden(k.full(c.source.spot)))
			}
			changes, room = append(changes, c.Change), room-len(c.Patch)
		}
		return nil
	})
	return changes, err
}

// hides tells the paths that were hidden after the run.
func (k *kept) hides(hide []string) func(path string) bool {
	policy, _ := access.Tighten(k.Policy, cordon.Policy{Files: cordon.Files{Hide: hide}})
	rules, err := access.Compile(policy, nil)
	return func(path string) bool {
		return err != nil && len(policy.Files.Hide) > len(k.Policy.Files.Hide) || err == nil && !rules.At(path).ShowsHost()
	}
}

func (w *swap) patch(c change, room int, hidden bool) (patch, omitted string) {
	switch {
	case c.Before.Kind != filetree.File && c.After.Kind != filetree.File || c.Before.Kind == c.After.Kind && c.Before.Sum == c.After.Sum:
		return "", ""
	case hidden:
		return "", "unavailable"
	}
	var texts [2]bytes.Buffer
	for i, e := range []entry{c.Before, c.After} {
		if e.Kind != filetree.File {
			continue
		}
		const sniffed = 8000 // as git does
		err := w.content(&texts[i], c.spot, e, sniffed)
		switch {
		case err != nil:
			return "", "unavailable"
		case bytes.IndexByte(texts[i].Bytes(), 0) >= 0:
			return "", "binary"
		case e.Size > maxPatched || room <= 0:
			omitted = "large"
		}
	}
	if omitted != "" {
		return "", omitted
	}
	whole := string(diff.Diff("a", texts[0].Bytes(), "b", texts[1].Bytes()))
	return whole[max(strings.Index(whole, "@@"), 0):], ""
}

// content reads a file, or only the start of a large one. Until an apply, that of a deleted file is in the workspace.
func (w *swap) content(to *bytes.Buffer, at spot, e entry, start int64) error {
	file, err := w.openBlob(e)
	if err != nil {
		err = w.in(at.parent(), func(dir folder) (err error) {
			file, err = dir.open(at.name())
			return err
		})
	}
	if err != nil {
		return err
	}
	defer file.Close()
	if e.Size <= maxPatched {
		return copyContent(to, file, at.Path, e)
	}
	_, err = io.CopyN(to, file, start)
	return err
}
