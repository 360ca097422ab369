package vfs

import (
	"io/fs"
	"path"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// The longest name and path, as on Linux.
const (
	maxName = 255
	maxPath = 4095
)

// A spot is where a path leads.
type spot struct {
	// path has no symlinks. It is spelled as the policy does: C:/a for the tree's /c/a on Windows.
	path string
	zone *zone
	// node is nil if nothing has the name. dir is nil for the root, and for a path that has left the tree.
	dir, node *node
}

// name is the path from the start of the zone.
func (s spot) name() string { return path.Join(".", s.path[len(s.zone.Path):]) }

func (s spot) parent() spot { return spot{path: paths.Parent(s.path), zone: s.zone, node: s.dir} }

// outside is true for a path that could only mean one of the host's other files.
func (s spot) outside() bool { return s.node == nil && !s.zone.writable && s.zone.Source == "" }

func (s spot) hidden() bool { return s.zone.Rules != nil && !s.zone.Rules.At(s.path).ShowsHost() }

func (n *node) isLink() bool { return n.mode.Type() == fs.ModeSymlink }

// walk follows symlinks in this tree alone, so none leads to another file of the host.
func (f *FS) walk(name string, follow bool) (spot, error) {
	if strings.ContainsRune(name, 0) {
		return spot{}, syscall.EINVAL
	}
	trail := []spot{{path: "/", zone: f.root.zone, node: f.root}}
	for parts, links := strings.Split(name, "/"), 0; len(parts) > 0; {
		at, part := trail[len(trail)-1], parts[0]
		parts = parts[1:]
		switch {
		case !at.node.mode.IsDir():
			return spot{}, syscall.ENOTDIR
		case part == "" || part == ".":
			continue
		case part == "..":
			trail = trail[:max(len(trail)-1, 1)]
			continue
		}
		next, err := f.child(at, part)
		switch {
		case err != nil:
			return spot{}, err
		case next.node == nil:
			return beyond(next, strings.Join(parts, "/"))
		case !next.node.isLink() || len(parts) == 0 && !follow:
			trail = append(trail, next)
			continue
		case next.hidden():
			return next, nil // where it points is hidden too
		case links == paths.MaxLinks:
			return spot{}, syscall.ELOOP
		}
		if next.node.target[0] == '/' {
			trail = trail[:1]
		}
		parts, links = append(strings.Split(next.node.target, "/"), parts...), links+1
	}
	return trail[len(trail)-1], nil
}

// beyond keeps the whole of a path that leaves the tree, for a denial to name.
func beyond(missing spot, rest string) (spot, error) {
	switch whole := path.Join(missing.path, rest); {
	case strings.Trim(rest, "/") == "":
		return missing, nil
	case missing.outside() && paths.Within(whole, missing.path) && len(whole) <= maxPath:
		return spot{path: whole, zone: missing.zone}, nil
	}
	return spot{}, syscall.ENOENT
}

func (f *FS) child(dir spot, name string) (spot, error) {
	s := spot{path: paths.Unrooted(path.Join(dir.path, name)), zone: dir.zone, dir: dir.node}
	if len(name) > maxName || len(s.path) > maxPath {
		return s, syscall.ENAMETOOLONG
	}
	if err := f.look(dir, name); err != nil {
		return s, err
	}
	s.node = dir.node.names[name]
	if s.node != nil && s.node.zone != nil {
		s.zone = s.node.zone
	}
	return s, nil
}

// Resolve returns the path of a file with no symlinks in it. It notes no denial, as it comes before calls that will.
func (f *FS) Resolve(name string) (resolved string, err error) {
	err = f.do("realpath", name, func() error {
		s, err := f.walk(name, true)
		resolved = paths.Rooted(s.path)
		if err == nil && (s.node == nil || !s.listed()) {
			return syscall.ENOENT
		}
		return err
	})
	return resolved, err
}

// Outside reports whether a path leaves the tree.
func (f *FS) Outside(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	s, err := f.walk(name, false)
	return err == nil && s.outside()
}
