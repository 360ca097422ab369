// Package paths compares and resolves the paths that policies name.
package paths

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// MaxLinks is how many symlinks Linux follows in one path.
const MaxLinks = 40

// Within reports whether path is dir or lies below it. Both must be clean.
func Within(path, dir string) bool {
	if onWindows {
		return driveWithin(path, dir)
	}
	if dir == "/" {
		return strings.HasPrefix(path, "/")
	}
	return strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/')
}

// WithinAny reports whether path is within one of dirs.
func WithinAny(path string, dirs []string) bool {
	for _, dir := range dirs {
		if Within(path, dir) {
			return true
		}
	}
	return false
}

// Parent returns the directory that holds a clean, absolute path.
func Parent(path string) string {
	if onWindows {
		return driveParent(path)
	}
	if i := strings.LastIndexByte(path, '/'); i > 0 {
		return path[:i]
	}
	return "/"
}

// Expand makes a policy's path absolute: "~" is home, and a relative path
// starts at base.
func Expand(path, home, base string) string {
	path = filepath.ToSlash(path)
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return Join(home, path[1:])
	case IsAbs(path):
		return Join(path)
	}
	return Join(base, path)
}

// A Link is a symlink that was followed.
type Link struct{ Path, Target string }

// A Resolver resolves many paths and looks at each directory once. The zero value
// is ready to use.
type Resolver struct {
	// Closed lists the directories that the user was not allowed to look into.
	Closed []string

	seen map[string]entry
	// globbed counts the names that Glob has looked at.
	globbed int
	// trees has what ** has found below each directory, and walked counts the names in them.
	trees  map[string][]treeEntry
	walked int
}

type entry struct {
	target  string // of a symlink
	missing bool
	absent  bool // and not just out of reach
	present bool
	name    string // on Windows, as its directory spells it
}

// Resolve returns an absolute path with its symlinks resolved, as far as it
// exists, and the symlinks on the way.
func (r *Resolver) Resolve(path string) (string, []Link, error) {
	if onWindows {
		return r.resolveDrives(path, lookOnDrive)
	}
	var links []Link
	resolved, missing := "/", false
	for rest := path; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := step(resolved, name, path)
		if name == ".." {
			missing = false
		}
		if missing || next == resolved {
			resolved = next
			continue
		}
		found := r.look(next)
		if found.target == "" {
			resolved, missing = next, found.missing
			continue
		}
		links = append(links, Link{next, found.target})
		if len(links) > MaxLinks {
			return "", nil, fmt.Errorf("%s: too many levels of symbolic links", path)
		}
		if filepath.IsAbs(found.target) {
			resolved = "/"
		}
		rest = found.target + "/" + rest
	}
	return resolved, links, nil
}

// step is [filepath.Join] for one name. It copies nothing where whole starts with the result, as most paths do.
func step(dir, name, whole string) string {
	special := name == "" || name == "." || name == ".."
	if special || dir == "/" {
		return filepath.Join(dir, name)
	}
	rest, below := strings.CutPrefix(whole, dir)
	if below && strings.HasPrefix(rest, "/") && strings.HasPrefix(rest[1:], name) {
		return whole[:len(dir)+1+len(name)]
	}
	return filepath.Join(dir, name)
}

func (r *Resolver) look(path string) entry {
	found, ok := r.seen[path]
	if !ok {
		target, err := readLink(path)
		absent := errors.Is(err, os.ErrNotExist)
		found = entry{target: target, missing: absent, absent: absent, present: errors.Is(err, syscall.EINVAL)}
		if errors.Is(err, os.ErrPermission) {
			found.missing = true
			r.Closed = append(r.Closed, Parent(path))
		}
		if r.seen == nil {
			r.seen = map[string]entry{}
		}
		r.seen[path] = found
	}
	return found
}

// FoundAbsent reports whether the resolver has looked for this very name, and it was [Absent].
func (r *Resolver) FoundAbsent(path string) bool { return r.seen[path].absent }

// FoundPresent reports whether the resolver has looked at this very name, and found something other than a symlink.
func (r *Resolver) FoundPresent(path string) bool { return r.seen[path].present }

// Canonical returns path made absolute and with its symlinks resolved. A loop of
// symlinks is left as it is.
func Canonical(path string) string {
	if onWindows && !IsAbs(path) {
		if full, err := filepath.Abs(cmp.Or(path, ".")); err == nil { // it knows \a and C:a
			path = full
		}
	}
	if !IsAbs(path) {
		cwd, err := syscall.Getwd() // os.Getwd needs the right to search it
		if err != nil {
			cwd = "/(a removed folder)"
		}
		path = cwd + "/" + path
	}
	if withoutLinks(path) {
		return filepath.Clean(path)
	}
	resolved, _, err := new(Resolver).Resolve(path)
	if err != nil {
		return Join(path)
	}
	return resolved
}

// Exists reports whether something, if only a dangling symlink, has this name.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// Absent reports whether nothing has this name. A name in a directory that cannot
// be searched neither exists nor is absent.
func Absent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// IsDir reports whether path is a directory and not a symlink to one.
func IsDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}
