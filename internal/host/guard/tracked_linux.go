package guard

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/provenance"
)

// MaxTracked is the size of the largest protected file that git may write.
const MaxTracked = 16 << 20

// A Step is one of git's changes to a protected path of the working tree.
type Step struct {
	Path string
	// Remove is false for a step that makes the path, or replaces it.
	Remove    bool
	Directory bool
	Mode      uint32
	Content   []byte
	// Link, if set, is where a new symlink leads.
	Link string
}

// Tracks reports whether path is protected, and git may still check it out.
func (g *Guard) Tracks(path string) bool {
	repo, verdict := g.rules.Repo, g.rules.At(path)
	if repo == nil || !paths.Within(path, repo.Top) || g.inGitDir(path) {
		return false
	}
	if verdict.Rule != cordon.RuleProtected || verdict.Locked() || g.rules.Previewed(path) {
		return false
	}
	// A file that is hidden below a protected directory has another rule, so this finds the outermost name.
	for name := range g.names {
		if paths.Within(path, name) && !g.hidden[name] {
			return true
		}
	}
	return false
}

// Trusts reports whether a step leaves a protected path as some commit of history has it.
func (g *Guard) Trusts(history *provenance.History, step Step) bool {
	if step.Directory {
		return true // only an empty one is made or removed
	}
	current, err := g.trackedFile(step.Path)
	absent := errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || paths.IsDir(step.Path)
	if err != nil && !absent {
		return false
	}
	if !absent && !keepsCordonInPlace(current, step) {
		return false
	}
	if step.Remove {
		// What no commit has would be lost.
		return absent || history.Has(current) && history.Lacks(current.Path)
	}
	return history.Has(provenance.File{Path: current.Path, Executable: step.Mode&0o100 != 0, Content: step.Content})
}

// keepsCordonInPlace is false for a step that would change Cordon's own settings, or take its hook
// out of an agent's. A command could otherwise leave the sandbox by checking out an old commit.
func keepsCordonInPlace(current provenance.File, step Step) bool {
	if !step.Remove && bytes.Equal(current.Content, step.Content) {
		return true
	}
	if strings.HasPrefix(strings.ToLower(filepath.Base(current.Path)), "cordon.") {
		return false
	}
	for line := range bytes.Lines(current.Content) {
		callsHook := bytes.Contains(line, []byte("cordon")) && bytes.Contains(line, []byte(" hook "))
		if callsHook && !bytes.Contains(step.Content, bytes.Trim(line, ", \t\r\n")) {
			return false
		}
	}
	return true
}

// trackedFile has its Path set even if it fails.
func (g *Guard) trackedFile(path string) (f provenance.File, err error) {
	f.Path = strings.TrimPrefix(path, cmp.Or(g.rules.WorktreeAround(path), g.rules.Repo.Top)+"/")
	file, err := paths.OpenNoLinks(path)
	if err != nil {
		return f, err
	}
	defer file.Close()
	f.Executable = paths.StampOf(path).Mode&0o100 != 0
	f.Content, err = paths.ReadRegular(file, MaxTracked)
	return f, err
}

// StepsToRemove returns the steps that remove a worktree or a part of one, or else a file there that must stay.
func (g *Guard) StepsToRemove(history *provenance.History, top string) (steps []Step, precious string) {
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !g.mayGo(history, path, entry) {
			precious = path
			return fs.SkipAll
		}
		steps = append(steps, Step{Path: path, Remove: true, Directory: entry.IsDir()})
		return nil
	})
	slices.Reverse(steps)
	return steps, precious
}

// LinkInWorkspace returns the text of the protected symlink that the workspace has for a path in a worktree, or "".
// What that leads to is protected in the worktree as it is in the workspace, unless it lies above them.
func (g *Guard) LinkInWorkspace(path string) string {
	name := strings.TrimPrefix(path, g.rules.WorktreeAround(path)+"/")
	original := g.rules.Workspace + "/" + name
	target, err := os.Readlink(original)
	if err != nil || g.rules.At(original).Write {
		return ""
	}
	if !filepath.IsAbs(target) && !filepath.IsLocal(filepath.Join(filepath.Dir(name), target)) {
		return ""
	}
	return target
}

// mayGo is false of what no grant could open, and of a file in a worktree that is the only copy.
func (g *Guard) mayGo(history *provenance.History, path string, entry fs.DirEntry) bool {
	switch {
	case g.rules.At(path).Locked():
		return false
	case entry.IsDir(), path == g.rules.WorktreeAround(path)+"/.git":
		return true
	}
	if target, err := os.Readlink(path); err == nil {
		return target == g.LinkInWorkspace(path)
	}
	current, err := g.trackedFile(path)
	return err == nil && (history.Committed(current) || g.workspaceKeeps(current))
}

// workspaceKeeps is for a copy of a file that git ignores, such as Claude Code's local settings.
func (g *Guard) workspaceKeeps(f provenance.File) bool {
	original := g.rules.Workspace + "/" + f.Path
	content, err := read(original)
	return err == nil && !g.rules.At(original).Write && bytes.Equal(content, f.Content)
}

// CheckOut carries out steps that [Guard.Trusts], or that the policy allows.
func (g *Guard) CheckOut(history *provenance.History, steps []Step) error {
	// What the command has planted must not pass for the user's.
	g.sweepNames()
	defer g.adoptAll()
	for _, step := range steps {
		if step.Directory || step.Link != "" {
			continue
		}
		current, err := g.trackedFile(step.Path)
		if err == nil && !history.Committed(current) {
			if err := history.Vouch(current); err != nil {
				return err
			}
		}
	}
	if i := slices.IndexFunc(steps, func(step Step) bool { return !g.canChange(step) }); i >= 0 {
		return &fs.PathError{Op: "check out", Path: steps[i].Path, Err: unix.EACCES}
	}
	for _, step := range steps {
		if err := g.take(step); err != nil {
			return &fs.PathError{Op: "check out", Path: step.Path, Err: err}
		}
	}
	return nil
}

// canChange finds the likely failure before any step is taken.
func (g *Guard) canChange(step Step) bool {
	err := unix.Access(paths.Parent(step.Path), unix.W_OK|unix.X_OK)
	return !errors.Is(err, unix.EACCES) || !paths.IsDir(paths.Parent(step.Path))
}

func (g *Guard) take(step Step) error {
	dir, err := paths.OpenDir(paths.Parent(step.Path))
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	name := filepath.Base(step.Path)
	switch {
	case step.Directory && step.Remove:
		_ = unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) // git tries each one that it has removed a file from
		return nil
	case step.Directory:
		return ignoring(unix.Mkdirat(dir, name, step.Mode), unix.EEXIST)
	case step.Link != "":
		return unix.Symlinkat(step.Link, dir, name)
	case step.Remove:
		return ignoring(unix.Unlinkat(dir, name, 0), unix.ENOENT)
	case g.names[step.Path] != 0 && rewritable(dir, name, step.Mode):
		// In place: a rename would undo the read-only mount, in other runs too.
		return write(dir, name, 0, 0, step.Content)
	}
	return replace(dir, name, step.Mode, step.Content)
}

func rewritable(dir int, name string, mode uint32) bool {
	var stat unix.Stat_t
	err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return err == nil && stat.Nlink == 1 && stat.Mode&(unix.S_IFMT|0o700) == unix.S_IFREG|mode&0o700
}

func ignoring(err error, errno unix.Errno) error {
	if errors.Is(err, errno) {
		return nil
	}
	return err
}
