package agent

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// This file links a [Home] to the agent's real state and settings.

// makeState makes the directories of the state. A file may be missing, as the agent can make it through its symlink.
func (p place) makeState() error {
	for _, name := range p.State {
		if err := os.MkdirAll(path.Dir(p.real+"/"+name), 0o700); err != nil {
			return err
		}
	}
	return nil
}

func (p place) statePaths() (state []string) {
	for _, name := range p.State {
		state = append(state, path.Join(p.real, name))
	}
	return state
}

// matchesSetting is as in a shell, where * matches no leading dot.
func matchesSetting(pattern, name string) bool {
	matches, _ := path.Match(strings.TrimSuffix(pattern, "/"), name)
	isDotted := strings.HasPrefix(path.Base(name), ".") && strings.HasPrefix(path.Base(pattern), "*")
	return matches && !isDotted
}

// settingsIn returns the names in a directory that are settings.
func (p place) settingsIn(dir fs.FS) (names []string) {
	for _, pattern := range p.Settings {
		matches, _ := fs.Glob(dir, strings.TrimSuffix(pattern, "/")) // a bad pattern matches nothing
		for _, name := range matches {
			isCopied := slices.ContainsFunc(p.Files, func(f File) bool { return f.Name == name })
			if matchesSetting(pattern, name) && !isCopied {
				names = append(names, name)
			}
		}
	}
	return names
}

func (p place) settings() []string { return p.settingsIn(os.DirFS(p.real)) }

// link makes the symlinks to the real state and settings, whatever the agent has done to them.
func (h *Home) link(p place) error {
	if !p.isReplaced() {
		return nil
	}
	if err := h.makeDirs(p.own); err != nil {
		return err
	}
	h.dropLogins(p)
	h.unlinkGranted(p, ".")
	if err := h.clearStrays(p); err != nil {
		return err
	}
	own, _ := fs.Sub(h.inside.FS(), p.own) // the name is valid
	wanted := slices.Concat(p.settings(), p.State)
	for _, name := range slices.Concat(p.settingsIn(own), wanted) {
		if err := h.unlink(p, path.Clean(name)); err != nil {
			return err
		}
	}
	for _, name := range wanted {
		link := path.Join(p.own, name)
		err := errors.Join(h.makeDirs(path.Dir(link)), h.inside.Symlink(path.Join(p.real, name), link))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	for name, target := range p.Links {
		link := path.Join(p.own, name)
		err := errors.Join(h.makeDirs(path.Dir(link)), h.inside.RemoveAll(link))
		if err := errors.Join(err, h.inside.Symlink(h.fill(target, asItIs), link)); err != nil {
			return err
		}
	}
	if p.Parent {
		h.linkSiblings(p)
	}
	return nil
}

// linkGranted shows the real files that the person has made writable, so that no program takes one for new.
func (h *Home) linkGranted(p place, granted []string) {
	top := paths.Canonical(p.real)
	for _, grant := range granted {
		name, inside := strings.CutPrefix(grant, top+"/")
		if inside && paths.Exists(grant) && !paths.WithinAny(path.Join(p.real, name), p.statePaths()) {
			_ = h.inside.MkdirAll(path.Dir(path.Join(p.own, name)), 0o700) // or a symlink leads there already
			h.linkMissing(p, name)
		} else if paths.Within(top, grant) {
			h.linkMissing(p, ".")
		}
	}
}

func (h *Home) linkMissing(p place, name string) {
	own := path.Join(p.own, name)
	if p.isKnown(name) || h.inside.Symlink(path.Join(p.real, name), own) == nil {
		return
	}
	if info, err := h.inside.Lstat(own); err == nil && info.IsDir() {
		entries, _ := os.ReadDir(path.Join(p.real, name))
		for _, entry := range entries {
			h.linkMissing(p, path.Join(name, entry.Name()))
		}
	}
}

// unlinkGranted removes the symlinks to real files in a directory, as a grant lasts for one session.
func (h *Home) unlinkGranted(p place, dir string) {
	const mostDepth = 3 // an agent's own directories can be large
	entries, _ := fs.ReadDir(h.inside.FS(), path.Join(p.own, dir))
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		if entry.IsDir() && strings.Count(name, "/") < mostDepth && paths.IsDir(path.Join(p.real, name)) {
			h.unlinkGranted(p, name)
		}
		if entry.Type() != fs.ModeSymlink {
			continue
		}
		target, _ := h.inside.Readlink(path.Join(p.own, name))
		if target == path.Join(p.real, name) {
			_ = h.inside.Remove(path.Join(p.own, name)) // or it leads to a denial
		}
	}
}

// dropLogins leaves no real token in the home, where the next session could read it.
func (h *Home) dropLogins(p place) {
	for _, name := range p.Logins {
		if h.inside.Remove(path.Join(p.own, name)) == nil {
			h.note(loginNote, path.Join(p.real, name))
		}
	}
}

// unlink frees a name. What the agent has put there in place of a symlink is set aside.
func (h *Home) unlink(p place, name string) error {
	link := path.Join(p.own, name)
	info, err := h.inside.Lstat(link)
	if err != nil {
		return nil //nolint:nilerr // there is nothing, or makeDirs clears the way
	}
	if info.Mode().Type() == fs.ModeSymlink {
		return h.inside.Remove(link)
	}
	if info.Mode().IsRegular() && slices.Contains(p.State, name) && h.adopt(link, path.Join(p.real, name)) {
		return h.inside.Remove(link)
	}
	aside := path.Join(asideDir, time.Now().Format("2006-01-02-150405.000"), strings.TrimPrefix(name, "../"))
	if err := errors.Join(h.makeDirs(path.Dir(aside)), h.inside.Rename(link, aside)); err != nil {
		return err
	}
	h.note("%s was not changed; the agent's version is %s",
		textfmt.Word(path.Join(p.real, name)), textfmt.Word(h.ownPath(aside)))
	return nil
}

// adopt is for a file of the state that the agent has saved by a rename. It could as well have written that there.
func (h *Home) adopt(own, state string) bool {
	data, err := paths.ReadIn(h.ownPath(""), own, maxDocument)
	return err == nil && replaceFile(state, data) == nil
}

// linkSiblings is for the other programs that read a variable such as XDG_CONFIG_HOME. A symlink opens nothing.
func (h *Home) linkSiblings(p place) {
	entries, _ := os.ReadDir(path.Dir(p.real))
	for _, entry := range entries {
		// The name is taken if it has been linked before, or is the agent's own.
		_ = h.inside.Symlink(path.Join(path.Dir(p.real), entry.Name()), path.Join(path.Dir(p.own), entry.Name()))
	}
}

// makeDirs replaces anything else on the way.
func (h *Home) makeDirs(dir string) error {
	if dir == "." {
		return h.inside.Chmod(dir, 0o700)
	}
	if err := h.makeDirs(path.Dir(dir)); err != nil {
		return err
	}
	if info, err := h.inside.Lstat(dir); err == nil && info.IsDir() {
		return h.inside.Chmod(dir, 0o700)
	}
	_ = h.inside.Remove(dir) // or Mkdir says why
	return h.inside.Mkdir(dir, 0o700)
}
