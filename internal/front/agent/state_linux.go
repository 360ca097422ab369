package agent

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// removeEscapingLinks is for the changed paths of the state. An agent outside would follow such a symlink.
// Landlock keeps the agent from making one, but not a command that has been granted the place.
func (h *Home) removeEscapingLinks(state, changed []string, since time.Time) {
	for _, dir := range state {
		root, err := os.OpenRoot(dir + "/.") // the name alone would wait for a pipe
		if err != nil {
			continue // a file of the state cannot become a symlink
		}
		for _, top := range changed {
			if relative, err := filepath.Rel(dir, top); err == nil && filepath.IsLocal(relative) {
				h.removeLinksBelow(root, relative, state, since)
			}
		}
		_ = root.Close()
	}
}

func (h *Home) removeLinksBelow(root *os.Root, name string, state []string, since time.Time) {
	info, err := root.Lstat(name)
	if err != nil {
		return
	}
	if info.IsDir() {
		entries, _ := fs.ReadDir(root.FS(), name) // an agent outside cannot list it either
		for _, entry := range entries {
			h.removeLinksBelow(root, path.Join(name, entry.Name()), state, since)
		}
	}
	// An older one is the person's own.
	made := time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
	if info.Mode().Type() != fs.ModeSymlink || made.Before(since) {
		return
	}
	link := path.Join(root.Name(), name)
	if paths.WithinAny(paths.Canonical(link), state) {
		return
	}
	target, _ := root.Readlink(name)
	if root.Remove(name) == nil {
		h.note("the new symlink %s is removed, as an agent outside would follow it to %s",
			textfmt.Word(link), textfmt.Word(target))
	}
}
