package access

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// MayBeNewSecret reports whether a readable path has come beside a hidden place during the run, and looks like one.
// A program that replaces a secret writes it under such a name first. wasThere says if the run began with a name.
func (r *Rules) MayBeNewSecret(path string, wasThere func(path string) bool) bool {
	if r.At(path).Write || r.grantsReading(path) {
		return false
	}
	for ; !wasThere(path) && len(r.Below(path)) == 0; path = paths.Parent(path) {
		if looksLikeSecret(path, r.hiddenNamesIn(paths.Parent(path))) {
			return true
		}
	}
	return false
}

func (r *Rules) grantsReading(path string) bool {
	return r.marks[path]&markRead != 0 || r.opensAround(path, r.marks)
}

func (r *Rules) hiddenNamesIn(dir string) (names []string) {
	for _, node := range r.Nodes {
		if !node.Read && paths.Parent(node.Path) == dir {
			names = append(names, filepath.Base(node.Path))
		}
	}
	for _, link := range r.LinksToHidden() {
		if paths.Parent(link) == dir {
			names = append(names, filepath.Base(link))
		}
	}
	return names
}

func looksLikeSecret(path string, hiddenBeside []string) bool {
	if len(hiddenBeside) == 0 {
		return false
	}
	stamp := paths.StampOf(path)
	if stamp.Exists() && stamp.Mode&0o077 == 0 {
		return true
	}
	isNamedAfter := func(hidden string) bool { return strings.Contains(filepath.Base(path), hidden) }
	return stamp.Is(unix.S_IFREG) && slices.ContainsFunc(hiddenBeside, isNamedAfter)
}
