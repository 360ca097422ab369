package guard

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// A git outside obeys a nested repository as soon as it is there, so its settings are judged before that:
//
//   - A new config file, and a pointer, get their content only through [Guard.Publish].
//   - A directory that comes from where nothing is guarded, or that becomes a .git, is judged before it is moved.
//   - A directory that is about to become a git directory is swept first. To refuse that step would fail a
//     checkout or a copy halfway, at a file that is not the harmful one.

// covers reports whether all this applies at path. A shared /tmp is left to the sweep, as programs keep
// repositories there for their own use, except for a .git that git would find from the workspace.
func (g *Guard) covers(path string) bool {
	if !g.rules.ChangesHost(path) {
		return false
	}
	top, _, inDotGit := strings.Cut(path+"/", "/.git/")
	return !g.rules.InSharedTemp(g.rules.Root(path)) || inDotGit && paths.Within(g.rules.Workspace, top)
}

// guards is false also where a grant has lifted git's protection.
func (g *Guard) guards(path string) bool { return g.covers(path) && !g.rules.Opened(path) }

// isLive reports whether git would obey the config of dir right now.
func (g *Guard) isLive(dir string) bool { return gitrepo.IsGitDir(dir) || g.isCommonDir(dir) }

// mustBePublished reports whether a file at path is one that only [Guard.Publish] may fill.
func (g *Guard) mustBePublished(path string) bool {
	if gitrepo.RoleOf(filepath.Base(path)) == gitrepo.RoleConfig {
		return g.guards(path) && g.isLive(paths.Parent(path)) && paths.Absent(path)
	}
	return g.NamesPointer(path) && !paths.IsDir(path)
}

// ForbidsWriting reports whether a change would get round [Guard.Publish] in a nested repository.
func (g *Guard) ForbidsWriting(change Change, path string) bool {
	return (change == Create || change == Modify) && g.mustBePublished(path)
}

// mayPublishNested goes by the name alone, as the directory may have changed since the file was opened.
func (g *Guard) mayPublishNested(path string, content []byte) bool {
	if gitrepo.IsConfig(filepath.Base(path)) {
		return g.harmless(path, nil, content)
	}
	p, follows := pointerIn(path, content)
	return !follows || g.mayLead(p, p.target)
}

// Naming must come before path is made. It sweeps the directory around it, if that makes it a git directory.
func (g *Guard) Naming(path string) {
	dir := paths.Parent(path)
	if g.repos[dir] == nil || !completesGitDir(dir, filepath.Base(path)) || !g.covers(dir) {
		return
	}
	var unlocked modes
	defer unlocked.restore()
	unlocked.open(g.rules, dir+"/hooks")
	g.sweepGitDir(dir)
	g.sweep(dir, "commondir", func(path string) bool { return g.admitFile(path, path) })
	for _, name := range slices.Concat(hooksOf(dir), gitrepo.SettingFiles()) {
		if file := dir + "/" + name; g.guards(file) && hasWriters(file) {
			g.setAside(file, g.repos[dir].contents[name])
		}
	}
}

func completesGitDir(dir, name string) bool {
	role := gitrepo.RoleOf(name)
	if role != gitrepo.RoleMarker && role != gitrepo.RoleCommonDir || gitrepo.IsGitDir(dir) {
		return false
	}
	return gitrepo.HasMarkers(func(marker string) bool {
		if marker == name || paths.Exists(dir+"/"+marker) {
			return true
		}
		return gitrepo.Fold(marker) == gitrepo.Fold(name) && ignoresCase(dir)
	})
}

// ignoresCase is for a directory that has some of a git directory's names.
func ignoresCase(dir string) bool {
	return slices.ContainsFunc([]string{"/hEaD", "/rEfS", "/cOmMoNdIr"}, func(name string) bool {
		return paths.Exists(dir + name)
	})
}

// A Move is a rename to a place on the host.
type Move struct {
	From, To string
	// Source is the host's path for From.
	Source string
}

// Plants returns the hook, setting or pointer that a move would bring into force, by its new name, or "".
func (g *Guard) Plants(m Move) string {
	if !g.covers(m.To) {
		return ""
	}
	if !paths.IsDir(m.Source) {
		if g.NamesPointer(m.To) && !g.admitFile(m.Source, m.To) {
			return m.To
		}
		return ""
	}
	if turned := g.turnedPointer(m); turned != "" {
		return turned
	}
	switch {
	case !g.covers(m.From):
		return g.plantsFromOutside(m)
	// A bare repository can come with a checkout, hooks and all. Git only starts to obey it under this name.
	case gitrepo.IsDotGit(m.To) && !gitrepo.IsDotGit(m.From) && gitrepo.IsGitDir(m.Source):
		return g.plantsGitDir(m, m.Source)
	}
	return ""
}

// plantsFromOutside is for a tree that no guard has watched. What cannot be read counts as harmful.
func (g *Guard) plantsFromOutside(m Move) (planted string) {
	_ = filepath.WalkDir(m.Source, func(now string, entry fs.DirEntry, err error) error {
		future := rebase(now, m.Source, m.To)
		switch {
		case err != nil, entry.IsDir() && unix.Access(now, unix.X_OK) != nil:
			planted = future
		case gitrepo.IsDotGit(future) && !entry.IsDir():
			planted = g.plantsPointer(m, now)
		case strings.EqualFold(entry.Name(), "HEAD") && gitrepo.IsGitDir(paths.Parent(now)) && now != m.Source:
			planted = g.plantsGitDir(m, paths.Parent(now))
		}
		if planted != "" && g.rules.Opened(planted) {
			planted = ""
		}
		if planted != "" {
			return fs.SkipAll
		}
		return nil
	})
	return planted
}

func (g *Guard) plantsGitDir(m Move, now string) string {
	harmful := g.firstHarmful(now, rebase(now, m.Source, m.To))
	if harmful != "" || paths.Absent(now+"/commondir") {
		return harmful
	}
	return g.plantsPointer(m, now+"/commondir")
}

func (g *Guard) plantsPointer(m Move, now string) string {
	p, follows, ok := pointerAt(now, rebase(now, m.Source, m.To))
	switch {
	case !g.guards(p.path), ok && !follows:
		return ""
	case ok && g.mayLeadAfter(m, p) && g.keepPointer(p):
		return ""
	}
	return p.path
}

// firstHarmful looks at the directory now, which is about to be at future.
// It returns the future name of a hook there, or of a config file that is not harmless for good.
func (g *Guard) firstHarmful(now, future string) string {
	for _, name := range []string{"/config", "/config.worktree"} {
		if paths.Absent(now+name) || paths.IsDir(now+name) || g.rules.Opened(future+name) {
			continue
		}
		content, ok := readSettled(now + name)
		if !ok || !g.harmless(future+name, nil, content) {
			return future + name
		}
	}
	if g.rules.Opened(future + "/hooks") {
		return ""
	}
	if paths.IsDir(now+"/hooks") && unix.Access(now+"/hooks", unix.R_OK) != nil {
		return future + "/hooks"
	}
	for _, hook := range hooksOf(now) {
		if !g.rules.Opened(future + "/" + hook) {
			return future + "/" + hook
		}
	}
	return ""
}
