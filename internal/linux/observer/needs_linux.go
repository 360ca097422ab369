package observer

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// needs says what a denied edit, and the steps that are sure to follow it, must be granted.
func (o *Observer) needs(r *request, e edit) []access.Need {
	need, folder := access.Need{Op: cordon.OpWrite, Path: e.path}, paths.Parent(e.path)
	at := func(path string) access.Need { return access.Need{Op: need.Op, Path: path, Folder: need.Folder} }
	if e.change == guard.Remove && r.descriptor(r.dir) != unix.AT_FDCWD {
		// One step in removing a tree.
		if top := o.treeOf(r, e.path); top != "" {
			return []access.Need{at(top)}
		}
		need.Folder = true
	}
	switch locked, isLock := strings.CutSuffix(e.path, ".lock"); {
	case (e.special || e.is(unix.S_IFLNK)) && !o.Rules.At(folder).WritesHost():
		return []access.Need{{Op: need.Op, Path: folder}}
	case e.is(unix.S_IFLNK):
		return nil // a policy's path stands for what a link leads to
	case e.exclusive && isLock:
		if need.Folder = true; paths.StampOf(locked).Is(unix.S_IFREG) {
			return []access.Need{need, at(locked)}
		}
	case e.exclusive:
		need.Passing = temporary(filepath.Base(e.path), e.private)
	case r.opensBothWays() && slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, filepath.Ext(e.path)):
		return []access.Need{need, at(e.path + "-journal"), at(e.path + "-wal"), at(e.path + "-shm")}
	}
	return []access.Need{need}
}

// temporary reports whether a name looks made up for one use, as by mkstemp.
func temporary(name string, private bool) bool {
	words := strings.FieldsFunc(name, func(c rune) bool { return !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '_' })
	random := slices.ContainsFunc(words, func(word string) bool {
		return len(word) >= 6 && strings.ContainsFunc(word[1:], func(c rune) bool { return unicode.IsUpper(c) || unicode.IsDigit(c) })
	})
	saysSo := strings.Contains(strings.ToLower(name), "tmp")
	return private && (random || saysSo && len(name) >= 9) || random && saysSo
}

// treeOf returns the folder that rm was told to remove, or "". It gives up on a
// folder at its first failure there, so the calls never show the top.
func (o *Observer) treeOf(r *request, path string) (top string) {
	if r.programs()[0] != "rm" {
		return ""
	}
	line, _ := os.ReadFile(r.proc("cmdline"))
	for _, arg := range strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")[1:] {
		p := o.resolve(r, unix.AT_FDCWD, arg, false)
		if p != nil && arg != "" && p.is(unix.S_IFDIR) && paths.Within(path, p.path) && len(p.path) > len(top) &&
			o.Rules.Root(p.path) == o.Rules.Root(path) && !p.WritesHost() && o.Rules.Grantable(cordon.OpWrite, p.path) {
			top = p.path
		}
	}
	return top
}
