package agent

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// This file tells the agent's own files in its [Home] from those that a person would look for in the real place.
// No security rests on it: the first stay private, and the others are judged by the policy.

// maxRemembered bounds each list of paths that the agent can add to.
const maxRemembered = 1024

// MeantFor is [broker.AgentHome.MeantFor].
func (h *Home) MeantFor(file string, caller notify.Thread) (meant string, isCopy bool) {
	p, name, found := h.placeOf(file)
	if !found {
		return "", false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if c := h.copies[name]; c != nil && c.place.own == p.own && slices.Contains(h.toolFiles, file) {
		return c.real, true
	}
	meant = path.Join(p.real, name)
	switch {
	case slices.Contains(h.toolFiles, file):
		return meant, false
	case p.isCache() || p.isKnown(name):
		return "", false
	case strings.HasPrefix(name, "../"):
		return meant, false // another program's
	case h.isExposed(p, name) && h.isHelper(caller):
		return meant, false
	}
	return "", false
}

// NoteChange is [broker.AgentHome.NoteChange].
func (h *Home) NoteChange(file string, caller notify.Thread) {
	p, name, found := h.placeOf(file)
	if !found || p.isCache() || p.isKnown(name) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case slices.Contains(h.toolFiles, file), strings.HasPrefix(name, "../"):
	case !h.isExposed(p, name):
		h.rememberUnshared(p, name, caller)
	case slices.Contains(h.strays, file), len(h.strays) >= maxRemembered:
	case h.isHelper(caller):
		h.strays = append(h.strays, file)
	}
}

// placeOf returns a path's name in its place. That starts with ../ beside a place whose parent the variable moves.
func (h *Home) placeOf(file string) (p place, name string, found bool) {
	inHome, found := strings.CutPrefix(file, h.Dir+"/"+writableDir+"/")
	if !found {
		return p, "", false
	}
	for _, p := range h.places {
		top, _, _ := strings.Cut(p.own, "/")
		if !p.isReplaced() || inHome == p.own {
			continue
		}
		if name, inside := strings.CutPrefix(inHome, p.own+"/"); inside {
			return p, name, true
		}
		if name, beside := strings.CutPrefix(inHome, top+"/"); beside {
			return p, "../" + name, true
		}
	}
	return p, "", false
}

// isKnown is true of the names that the profile provides for, and of their locks and temp files.
func (p place) isKnown(name string) bool {
	known := slices.Concat(p.State, p.Logins)
	for _, file := range p.Files {
		known = append(known, file.Name)
	}
	return slices.ContainsFunc(known, func(own string) bool { return name == own || strings.HasPrefix(name, own+".") })
}

// isExposed is false inside a directory that the agent has made for itself, where it has git or a shell write too.
func (h *Home) isExposed(p place, name string) bool {
	if !strings.Contains(name, "/") || paths.WithinAny(h.ownPath(path.Join(p.own, name)), h.strays) {
		return true
	}
	for ; name != "."; name = path.Dir(name) {
		if slices.ContainsFunc(p.Settings, func(pattern string) bool { return matchesSetting(pattern, name) }) {
			return true
		}
	}
	return false
}

// rememberUnshared is for a write in such a directory. It is not denied, as the agent itself may need it there.
func (h *Home) rememberUnshared(p place, name string, caller notify.Thread) {
	isAround := func(dir string) bool { return strings.HasPrefix(name, path.Clean(dir)+"/") }
	if slices.ContainsFunc(p.Private, isAround) || len(h.unshared) >= maxRemembered {
		return
	}
	own := path.Join(p.own, name)
	if _, err := h.inside.Lstat(own); err != nil && h.isHelper(caller) {
		h.unshared = append(h.unshared, own)
	}
}

// noteUnshared says where those files are, in the session that has made them.
func (h *Home) noteUnshared() {
	var files []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(h.unshared))) {
		if info, err := h.inside.Lstat(name); err == nil && info.Mode().IsRegular() {
			files = append(files, textfmt.Word(h.ownPath(name)))
		}
	}
	if len(files) > 0 {
		h.note("a hook or a server wrote %s, which only `cordon agent` in this workspace has; "+
			"name the directory as state in the profile to share it", textfmt.Some(files, 3))
	}
}

// isHelper reports whether a process is another program that the agent has started, such as a hook.
// Only the four agents with a hook are known not to keep their state through one.
func (h *Home) isHelper(caller notify.Thread) bool {
	if h.Hook == "" || h.IsAgent(caller) {
		return false
	}
	ancestors := caller.Ancestors()
	at := slices.IndexFunc(ancestors, h.IsAgent)
	// What has the agent's name may be a script that starts the real program.
	if at == 0 && isShell(ancestors[0]) && !isShell(caller) {
		return false
	}
	return at >= 0
}

func isShell(process notify.Thread) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "zsh"}, process.Executable())
}

// IsAgent is [broker.AgentHome.IsAgent].
func (h *Home) IsAgent(process notify.Thread) bool {
	names := process.Programs()
	if slices.Contains([]string{"node", "nodejs", "bun"}, process.Executable()) {
		args := process.Arguments()
		if i := slices.IndexFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") }); i >= 0 {
			names = append(names, path.Base(args[i]))
		}
	}
	return slices.ContainsFunc(names, func(name string) bool {
		stem, _, _ := strings.Cut(strings.TrimPrefix(name, "."), ".")
		return stem == h.Hook || name == path.Base(h.Program)
	})
}

// Link is [broker.AgentHome.Link].
func (h *Home) Link(file string) error {
	if err := h.Unlink(file); err != nil {
		return err
	}
	p, name, _ := h.placeOf(file)
	return h.inside.Symlink(path.Join(p.real, name), path.Join(p.own, name))
}

// Unlink is [broker.AgentHome.Unlink].
func (h *Home) Unlink(file string) error {
	p, name, _ := h.placeOf(file)
	return h.unlink(p, name)
}

// toolBegins takes the paths that a tool of the model's is about to write.
func (h *Home) toolBegins(files []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.toolFiles = append(h.toolFiles, files...)
	h.toolFiles = h.toolFiles[max(len(h.toolFiles)-maxRemembered, 0):]
}

func (h *Home) toolEnds(files []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.toolFiles = slices.DeleteFunc(h.toolFiles, func(file string) bool { return slices.Contains(files, file) })
}

// SavedThrough is [broker.AgentHome.SavedThrough].
func (h *Home) SavedThrough(temp string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, file := range h.toolFiles {
		if strings.HasPrefix(temp, file+".") && strings.Contains(temp[len(file):], ".tmp") {
			return file
		}
	}
	return ""
}

// ownEntries lists what is at the top of a place and beside it, and is neither Cordon's nor a cache.
func (h *Home) ownEntries(p place) (names []string) {
	if !p.isReplaced() || p.isCache() {
		return nil
	}
	dirs := []string{"."}
	if p.Parent {
		dirs = append(dirs, "..")
	}
	for _, dir := range dirs {
		entries, _ := fs.ReadDir(h.inside.FS(), path.Join(p.own, dir))
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			if entry.Type() != fs.ModeSymlink && path.Join(p.own, name) != p.own && !p.isKnown(name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// holdsFiles is false of a directory with only symlinks and other such directories in it.
func (h *Home) holdsFiles(name string) bool {
	return fs.WalkDir(h.inside.FS(), name, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && entry.Type() != fs.ModeSymlink {
			return errors.New("a file")
		}
		return err
	}) != nil
}

// clearStrays removes the directories that were made in vain, which would pass for the agent's own next time.
// It sets aside the files of other programs, which get there only in a call that the broker has not seen.
func (h *Home) clearStrays(p place) error {
	var failures []error
	for _, name := range h.ownEntries(p) {
		if !h.holdsFiles(path.Join(p.own, name)) {
			failures = append(failures, h.inside.RemoveAll(path.Join(p.own, name)))
		} else if strings.HasPrefix(name, "../") {
			failures = append(failures, h.unlink(p, name))
		}
	}
	return errors.Join(failures...)
}

// privateNames lists the paths at the top of the places that hold the agent's own files.
func (h *Home) privateNames() (own []string) {
	for _, p := range h.places {
		for _, name := range h.ownEntries(p) {
			if h.holdsFiles(path.Join(p.own, name)) {
				own = append(own, h.ownPath(path.Join(p.own, name)))
			}
		}
	}
	return own
}

// noteNewNames is for an agent with no hook, whose own files cannot be told from those of its tools.
func (h *Home) noteNewNames(before []string) {
	var fresh []string
	for _, name := range h.privateNames() {
		if !slices.Contains(before, name) {
			fresh = append(fresh, textfmt.Word(name))
		}
	}
	if len(fresh) > 0 {
		h.note("only `cordon agent` in this workspace has the new %s; name it as state in the profile to share it",
			textfmt.Some(fresh, 3))
	}
}
