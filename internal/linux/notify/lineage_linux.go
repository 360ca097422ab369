package notify

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxAncestors bounds the walk up the tree of processes.
const maxAncestors = 8

// Lineage returns [Thread.Programs] of the thread and of its nearest ancestors.
func (t Thread) Lineage() (names []string) {
	names = t.Programs()
	for _, ancestor := range t.Ancestors() {
		names = append(names, ancestor.Programs()...)
	}
	return names
}

// Ancestors returns the processes above the thread's, the nearest first.
func (t Thread) Ancestors() (ancestors []Thread) {
	for range maxAncestors - 1 {
		t = Thread(t.status("PPid", 10))
		if t <= 1 || int(t) == os.Getpid() {
			break
		}
		ancestors = append(ancestors, t)
	}
	return ancestors
}

// scriptName names what a general program has been told to be: a shell's script,
// Python's module or git's subcommand. It returns "" for any other.
func scriptName(executable string, args []string) string {
	switch {
	case len(args) == 0:
		return ""
	case executable == "git":
		return "git-" + args[0]
	case slices.Contains([]string{"bash", "dash", "sh"}, executable):
		return filepath.Base(args[0])
	case strings.HasPrefix(executable, "python"):
		if i := slices.Index(args, "-m"); i >= 0 && i+1 < len(args) {
			return args[i+1]
		}
	}
	return ""
}
