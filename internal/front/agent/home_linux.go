package agent

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// A Home's directory has these, the profile's texts and the socket. The agent can write only in writableDir.
const (
	// InsideName is the symlink to Cordon. Started by that name, it hands its work to the process outside.
	InsideName  = "cordon-inside"
	writableDir = "home"
	// baseDir has each copy as it was made, to tell what the agent has changed.
	baseDir = "base-1"
	// asideDir has the settings that the agent has made, for the person to look at.
	asideDir = "not-kept"
)

const (
	maxHomes  = 64
	unusedFor = 30 * 24 * time.Hour
)

// A Home is the private directory of one agent in one workspace. One process has it at a time.
type Home struct {
	*Profile
	Dir string
	// Notes are for the person, and say what the agent has changed in vain.
	Notes []string

	person account.Account
	lock   *os.File
	// inside is writableDir, where nothing is trusted.
	inside *os.Root
	places []place
	copies map[string]*fileCopy
	keys   keyring
}

// A place is a [Dir] on this host.
type place struct {
	Dir
	real string
	// own is its stand-in, relative to writableDir.
	own string
}

// HomesDir is beside the state directory, as no command can be let into that. Every policy hides it.
func HomesDir() string { return account.Process().UsualStateDir() + "-agents" }

// Open takes a home that no other session has, and brings it up to date with the agent's real files.
func Open(p *Profile, workspace string) (*Home, error) {
	h := &Home{Profile: p, person: account.Process(), copies: map[string]*fileCopy{}}
	err := h.take(workspace)
	if err == nil {
		err = h.prepare()
	}
	if err == nil {
		return h, nil
	}
	h.release()
	if _, refused := errors.AsType[*cordon.Refusal](err); refused {
		return nil, err
	}
	return nil, cordon.GatePolicy.Refuse("check that the folder is yours and has room",
		"the agent's files cannot be prepared: %v", err)
}

func (h *Home) take(workspace string) error {
	if err := os.MkdirAll(HomesDir(), 0o700); err != nil {
		return err
	}
	top := paths.Canonical(HomesDir())
	defer removeUnused(top)
	sum := sha256.Sum256([]byte(h.Name + "\x00" + h.Path + "\x00" + workspace))
	for i := range maxHomes {
		h.Dir = fmt.Sprintf("%s/%x-%d", top, sum[:6], i)
		if err := os.MkdirAll(h.Dir+"/"+writableDir, 0o700); err != nil {
			return err
		}
		lock, err := filelock.OpenDir(h.Dir)
		if err != nil {
			return err
		}
		if filelock.Try(lock) {
			h.lock = lock
			h.inside, err = os.OpenRoot(h.Dir + "/" + writableDir)
			return errors.Join(err, os.Chtimes(h.Dir, time.Time{}, time.Now()))
		}
		_ = lock.Close()
	}
	return fmt.Errorf("%d sessions of it run in this workspace already", maxHomes)
}

func removeUnused(top string) {
	entries, _ := os.ReadDir(top)
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) > unusedFor {
			removeIfFree(top + "/" + entry.Name())
		}
	}
}

func removeIfFree(dir string) {
	lock, err := filelock.OpenDir(dir)
	if err != nil {
		return
	}
	defer lock.Close()
	if filelock.Try(lock) {
		_ = statedir.Remove(dir) // or the next start does
	}
}

func (h *Home) release() {
	if h.inside != nil {
		_ = h.inside.Close()
	}
	_ = h.lock.Close() // it may be nil
}

// Close is for when the agent has ended. It takes over the changes that are harmless outside.
func (h *Home) Close() error {
	defer h.release()
	var failures []error
	for _, p := range h.places {
		failures = append(failures, h.link(p))
	}
	for _, c := range h.copies {
		failures = append(failures, h.renew(c))
	}
	return errors.Join(failures...)
}

func (h *Home) prepare() error {
	for i, dir := range h.Dirs {
		p := h.locate(dir, i)
		h.places = append(h.places, p)
		if err := errors.Join(p.makeState(), h.link(p)); err != nil {
			return err
		}
		for _, file := range dir.Files {
			h.copies[file.Name] = h.copyOf(p, file)
		}
	}
	for _, c := range h.copies {
		if err := c.load(); err != nil {
			return err
		}
	}
	if err := h.findKeys(); err != nil {
		return err
	}
	// A session that was killed has left its changes, which this takes over too.
	for _, c := range h.copies {
		if err := h.renew(c); err != nil {
			return err
		}
	}
	return h.writeTexts()
}

func (h *Home) locate(dir Dir, index int) place {
	p := place{Dir: dir, real: paths.Expand(dir.Path, h.person.Home(), "/"), own: fmt.Sprint(index)}
	moved := h.person.Getenv(dir.Variable)
	if dir.Parent {
		p.own += "/" + path.Base(p.real)
	}
	if moved != "" && dir.Parent {
		moved += "/" + path.Base(p.real)
	}
	if moved != "" {
		p.real = paths.Expand(moved, h.person.Home(), paths.Canonical("."))
	}
	return p
}

// ownPath returns the path of a name in writableDir.
func (h *Home) ownPath(name string) string { return path.Join(h.Dir, writableDir, name) }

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

// settingsIn returns the names in a directory that are settings. As in a shell, * matches no leading dot.
func (p place) settingsIn(dir fs.FS) (names []string) {
	for _, pattern := range p.Settings {
		matches, _ := fs.Glob(dir, strings.TrimSuffix(pattern, "/")) // a bad pattern matches nothing
		for _, name := range matches {
			isDotted := strings.HasPrefix(path.Base(name), ".") && strings.HasPrefix(path.Base(pattern), "*")
			isCopied := slices.ContainsFunc(p.Files, func(f File) bool { return f.Name == name })
			if !isDotted && !isCopied {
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
	aside := path.Join(asideDir, time.Now().Format("2006-01-02-150405.000"), name)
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

func (h *Home) note(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(h.Notes, note) {
		h.Notes = append(h.Notes, note)
	}
}

// withRealPaths is for a command, which cannot see the home. The agent tells its model of a skill by the path in there.
func (h *Home) withRealPaths(text string) string {
	for _, p := range h.places {
		switch {
		case !p.isReplaced():
		case p.Parent:
			text = strings.ReplaceAll(text, h.ownPath(path.Dir(p.own))+"/", path.Dir(p.real)+"/")
		default:
			text = strings.ReplaceAll(text, h.ownPath(p.own)+"/", p.real+"/")
		}
	}
	return text
}

// WritableIn returns the part of a home's directory that the agent can write.
func WritableIn(dir string) string { return filepath.Join(dir, writableDir) }

// Inside is the path by which the agent starts Cordon.
func (h *Home) Inside() string { return filepath.Join(h.Dir, InsideName) }
