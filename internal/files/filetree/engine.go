package filetree

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"
)

// An engine builds the entries of changes under free names, and compares them with what is on the disk.
// It alone writes content in a workspace. A [Transaction] or a merge then renames what it has built.
type engine struct {
	roots   Roots
	content Content
	// children has, by their directory, the changes that are built and compared together with it.
	children map[Location][]Change
	// attributes has the extended attributes for each name that is built.
	attributes map[typedLocation]xattrs
	// modTime gives a built file its time. The zero time leaves it the present.
	modTime func(Change, Entry) time.Time
	// syncsEach puts each file and directory on disk as it is built.
	syncsEach bool
	// links is nil unless some of the files to build are hard links of each other.
	links hardLinks
	// step comes before each change to the disk, and can stop it.
	step func(what string) error
}

func newEngine(roots Roots, content Content) engine {
	return engine{
		roots:      roots,
		content:    content,
		children:   map[Location][]Change{},
		attributes: map[typedLocation]xattrs{},
		modTime:    func(Change, Entry) time.Time { return time.Time{} },
		step:       func(string) error { return nil },
	}
}

// tempPrefix starts the names under which entries are built.
const tempPrefix = ".cordon-"

// conflictName returns a new name for a version of a file that cannot have its own.
func conflictName(name string) string {
	return name[:min(len(name), 200)] + ".conflict-" + strings.ToLower(rand.Text()[:8])
}

// build makes one side of a change under a free name.
func (g *engine) build(dir Directory, name string, c Change, pick side) (err error) {
	e := pick(c)
	if err := g.step("build " + e.Path); err != nil {
		return err
	}
	switch e.Kind {
	case Link:
		err = dir.Symlink(e.Sum, name)
		if err == nil && e.Owner.Known {
			_ = dir.Lchown(name, e.Owner.UID, e.Owner.GID) // as far as the user may
		}
	case File:
		if g.links.link(dir, name, e) {
			return nil
		}
		err = g.buildFile(dir, name, c, e)
		if err == nil {
			g.links.note(dir, name, e)
		}
	case Dir:
		err = dir.Mkdir(name, ownerAccess)
		if err == nil {
			return dir.In(name, func(dir Directory) error { return g.fillDir(dir, c, pick) })
		}
	default:
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", g.roots.Display(c.At()), err)
	}
	return nil
}

func (g *engine) fillDir(dir Directory, c Change, pick side) error {
	for _, child := range g.children[c.At()] {
		if pick(child).Kind == "" {
			continue
		}
		if err := g.build(dir, child.At().Name(), child, pick); err != nil {
			return err
		}
	}
	self, err := dir.Open(".")
	if err != nil {
		return err
	}
	if g.syncsEach {
		dir.sync()
	}
	e := pick(c)
	err = g.attributesFor(c, e).write(self)
	if runtime.GOOS == "windows" { // where a directory's mode takes another kind of handle
		return errors.Join(err, dir.Chmod(".", e.Mode), self.Close())
	}
	return errors.Join(err, setOwnerAndMode(self, e), self.Close())
}

func (g *engine) buildFile(dir Directory, name string, c Change, e Entry) (err error) {
	from, err := g.content(e)
	if err != nil {
		return err
	}
	defer from.Close()
	file, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := copyToFile(file, from, e); err != nil {
		return err
	}
	if modified := g.modTime(c, e); !modified.IsZero() {
		if err := dir.Chtimes(name, time.Time{}, modified); err != nil {
			return err
		}
	}
	// An ACL sets the mode too, so the mode comes after it.
	if err := g.attributesFor(c, e).write(file); err != nil {
		return err
	}
	if err := setOwnerAndMode(file, e); err != nil {
		return err
	}
	if g.syncsEach {
		return file.Sync()
	}
	return nil
}

// setOwnerAndMode goes by the open file, as a command could put a symlink under its name.
func setOwnerAndMode(file *os.File, e Entry) error {
	if e.Owner.Known {
		_ = file.Chown(e.Owner.UID, e.Owner.GID) // as far as the user may
	}
	return file.Chmod(e.Mode)
}

// differences returns where the file or tree under a name is not as one side of a change has it.
func (g *engine) differences(dir Directory, name string, c Change, pick side) (differing []Location, err error) {
	want := pick(c)
	info, err := dir.Lookup(name)
	if err != nil {
		return nil, err
	}
	if info == nil && want.Kind == "" {
		return nil, nil
	}
	if info == nil || !mayBeSame(EntryOf(name, info), want) {
		return []Location{c.At()}, nil
	}
	now, err := dir.Describe(name, info, want.Staged != "")
	if err != nil || !now.Same(want) {
		return []Location{c.At()}, err
	}
	if want.Kind != Dir {
		return nil, nil
	}
	err = dir.In(name, func(dir Directory) error {
		names, err := dir.Names()
		expected := map[string]bool{}
		for _, child := range g.children[c.At()] {
			more, failure := g.differences(dir, child.At().Name(), child, pick)
			differing = append(differing, more...)
			err = cmp.Or(err, failure)
			expected[child.At().Name()] = true
		}
		for _, name := range names {
			if !expected[name] {
				differing = append(differing, c.At().Child(name))
			}
		}
		return err
	})
	return differing, err
}

// mayBeSame spares reading a file whose kind or size already differs.
func mayBeSame(unread, want Entry) bool {
	if unread.Kind != want.Kind {
		return false
	}
	return want.Kind != File || want.Staged != "" || unread.Size == want.Size
}
