package filetree

import (
	"path"
	"strings"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// Roots are the directories that a run's changes are in: the workspace, and then those outside it.
type Roots []string

// A Location is a path below one of the [Roots]. "." is the root itself.
type Location struct {
	Root int    `json:"top,omitempty"`
	Path string `json:"path"`
}

// Full returns the absolute path.
func (r Roots) Full(at Location) string { return path.Join(r[at.Root], at.Path) }

// Display returns the path as a person sees it: relative in the workspace, and absolute elsewhere.
func (r Roots) Display(at Location) string {
	if at.Root == 0 {
		return at.Path
	}
	return r.Full(at)
}

// Some names the first few locations, for a message.
func (r Roots) Some(locations ...Location) string {
	names := make([]string, len(locations))
	for i, at := range locations {
		names[i] = r.Display(at)
	}
	return textfmt.Some(names, 10)
}

// In calls do for the directory at a location.
func (r Roots) In(at Location, do func(Directory) error) error {
	return InRoot(r[at.Root], func(root Directory) error { return root.In(at.Path, do) })
}

// Parent returns the directory that it is in. A root is its own parent.
func (l Location) Parent() Location { return Location{l.Root, path.Dir(l.Path)} }

// Child returns a name in it.
func (l Location) Child(name string) Location { return Location{l.Root, path.Join(l.Path, name)} }

// Name returns its last element.
func (l Location) Name() string { return path.Base(l.Path) }

// Below reports whether a directory above it is in the set.
func (l Location) Below(set map[Location]bool) bool {
	for l.Path != "." {
		l = l.Parent()
		if set[l] {
			return true
		}
	}
	return false
}

// within reports whether it, or a directory above it, has this name.
func (l Location) within(name string) bool { return strings.Contains("/"+l.Path+"/", "/"+name+"/") }

// compare puts a directory before what is in it.
func (l Location) compare(other Location) int {
	if l.Root != other.Root {
		return l.Root - other.Root
	}
	return strings.Compare(l.sortKey(), other.sortKey())
}

func (l Location) sortKey() string {
	if l.Path == "." {
		return ""
	}
	return l.Path
}
