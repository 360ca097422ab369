package filetree

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// MaxListed is how many changes, and how many conflicts, a result lists.
const MaxListed = 1000

// A merge is one call of [Folder.Apply]. Unlike a [Transaction] it never gives up the whole for one
// name: the command has run, and what it wrote is kept nowhere else. Each name changes atomically.
type merge struct {
	Folder
	engine engine
	top    *os.Root
	// asides has the conflict name that stands in for each name that is taken, or each directory that has gone.
	asides map[string]string

	// err is the first failure. The other changes are still worth making.
	err error
	// files and dirs have the names that were changed. A name that was no file or symlink before or after is in dirs.
	files, dirs []string
	conflicts   []string
	denied      denials.List
}

// Apply makes a command's changes on this host, and adds to the result. A change
// that the policy forbids is dropped, and is a denial. Where this host's file is
// no longer Before, it remains, and the command's version goes beside it. A file
// is not removed if it may have been moved to a denied name, and none is after an error.
func (f Folder) Apply(changes []Change, content Content, result *cordon.Result) error {
	for _, c := range changes {
		if c.Root != 0 || c.After.Path != c.Before.Path || !c.After.wellFormed() {
			return fmt.Errorf("the change of %.200q is malformed", c.After.Path)
		}
	}
	top, err := f.In(".")
	if err != nil {
		return err
	}
	defer top.Close()
	changes = slices.Clone(changes)
	SortChanges(changes)

	m := &merge{Folder: f, engine: newEngine(Roots{f.Source}, content), top: top, asides: map[string]string{}}
	allowed := m.allowed(changes)
	apply := func() {
		m.applyAll(allowed)
		if f.Rules != nil {
			m.report(result)
		}
	}
	if f.Around == nil {
		apply()
	} else {
		f.Around(allowed, result, apply)
	}
	return m.err
}

// allowed returns the changes that may be made, and notes the denials.
func (m *merge) allowed(changes []Change) []Change {
	stopped := m.Forbidden(changes, m.engine.content)
	if len(stopped) == 0 {
		return changes
	}
	var allowed, denied []Change
	for _, c := range changes {
		rule := stopped[c.After.Path]
		if rule == "" {
			allowed = append(allowed, c)
			continue
		}
		denied = append(denied, c)
		denyWrite(&m.denied, m.Rules, path.Join(m.Path, c.After.Path), rule, cordon.EvidenceInferred)
	}
	return m.holdBack(allowed, denied)
}

// applyAll writes before it removes, as a removal may be one half of a move. A write whose name is
// taken comes last, as a removal may free it: that of a directory's content, or of another spelling
// on a host that ignores case.
func (m *merge) applyAll(changes []Change) {
	postponed := map[string]bool{}
	for _, c := range changes {
		name := c.After.Path
		if !c.Removes() {
			postponed[name] = postponed[path.Dir(name)] || !m.tryEarly(c)
		}
	}
	if m.err == nil {
		for _, c := range slices.Backward(changes) {
			if c.Removes() {
				m.settle(c)
			}
		}
	}
	for _, c := range changes {
		if postponed[c.After.Path] {
			m.settle(c)
		}
	}
}

// tryEarly makes a change if nothing is in its way.
func (m *merge) tryEarly(c Change) (done bool) {
	dir, err := Descend(m.top, path.Dir(c.After.Path))
	if err != nil {
		return false
	}
	defer dir.Close()
	now, err := describePortable(dir, c.After.Path, MaxBytes)
	if err != nil || !now.Same(c.Before) || now.Kind == Dir {
		return false
	}
	if !now.Same(c.After) {
		m.replace(Directory{Root: dir}, c)
	}
	return true
}

// settle makes a change, or a conflict of it.
func (m *merge) settle(c Change) {
	dir, err := Descend(m.top, path.Dir(c.After.Path))
	if err != nil {
		if !c.Removes() {
			m.conflict(c.After.Path, c.After) // its directory has gone, or was not made
		}
		return
	}
	defer dir.Close()
	now, err := describePortable(dir, c.After.Path, MaxBytes)
	switch {
	case err == nil && now.Same(c.After): // the same was done here
	case err == nil && now.Same(c.Before):
		m.replace(Directory{Root: dir}, c)
	default:
		m.conflict(c.After.Path, c.After)
	}
}

// replace makes a change whose name is as it expects.
func (m *merge) replace(dir Directory, c Change) {
	name := c.At().Name()
	if needsUnlink(c) {
		if err := dir.Remove(name); err != nil {
			// A directory remains without a word for what is hidden or protected in it.
			if c.Before.Kind != Dir || !c.Removes() {
				m.conflict(c.After.Path, c.After)
			}
			return
		}
	}
	if err := m.put(dir, name, c); err != nil {
		m.err = cmp.Or(m.err, err)
		return
	}
	if c.Before.isFileOrLink() || c.After.isFileOrLink() {
		m.files = append(m.files, c.After.Path)
	} else {
		m.dirs = append(m.dirs, c.After.Path)
	}
}

// needsUnlink is false where a rename takes the old file's place.
func needsUnlink(c Change) bool {
	return !c.Adds() && (c.Before.Kind == Dir || !c.After.isFileOrLink())
}

func (e Entry) isFileOrLink() bool { return e.Kind == File || e.Kind == Link }

// put never leaves half a file under the name.
func (m *merge) put(dir Directory, name string, c Change) error {
	if c.Removes() {
		return nil
	}
	if c.After.Kind == Dir {
		return dir.Mkdir(name, 0o777) // its mode does not come back, so the umask decides
	}
	if c.Before.Kind == File {
		m.engine.noteAttributes(dir, c)
		defer clear(m.engine.attributes)
	}
	temp := tempPrefix + rand.Text()
	if err := m.engine.build(dir, temp, c, after); err != nil {
		_ = dir.Remove(temp)
		return err
	}
	if err := dir.Rename(temp, name); err != nil {
		_ = dir.Remove(temp)
		return fmt.Errorf("write %s: %w", c.After.Path, err)
	}
	return nil
}

// report lists a directory only if nothing in it is listed, and puts git's own files last.
func (m *merge) report(r *cordon.Result) {
	implied := map[string]bool{}
	for _, name := range slices.Concat(m.files, m.dirs) {
		implied[path.Dir(name)] = true
	}
	changed := slices.DeleteFunc(m.dirs, func(name string) bool { return implied[name] })
	changed = append(changed, m.files...)
	slices.SortFunc(changed, func(a, b string) int {
		switch {
		case inGitDir(a) == inGitDir(b):
			return strings.Compare(a, b)
		case inGitDir(a):
			return 1
		}
		return -1
	})
	listed := min(len(changed), MaxListed)
	r.Changed = append([]string{}, changed[:listed]...)
	r.ChangedOmitted = len(changed) - listed
	r.Conflicts = m.conflicts[:min(len(m.conflicts), MaxListed)]
	m.denied.MergeInto(r, m.Rules)
}
