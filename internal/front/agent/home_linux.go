package agent

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/paths"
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
	// prepared is set once the home is ready for the agent.
	prepared bool
	// ownAtStart is what [Home.privateNames] was then, if the agent has no hook.
	ownAtStart []string

	// mu covers what the broker reaches while the agent runs.
	mu sync.Mutex
	// toolFiles are the paths that the model's tools are writing, and strays those in the home that helpers have tried.
	toolFiles, strays []string
	// unshared are the paths that helpers have made in the agent's own directories.
	unshared []string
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
		h.prepared = true
		if p.Hook == "" {
			h.ownAtStart = h.privateNames()
		}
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
	if !filelock.Try(lock) {
		return
	}
	inside := dir + "/" + writableDir
	if !paths.Exists(inside + "/" + asideDir) {
		_ = statedir.Remove(dir) // or the next start does
		return
	}
	// The person was told that those files are there.
	entries, _ := os.ReadDir(inside)
	for _, entry := range entries {
		if entry.Name() != asideDir {
			_ = statedir.Remove(inside + "/" + entry.Name())
		}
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
	if h.Hook == "" {
		h.noteNewNames(h.ownAtStart)
	}
	h.noteUnshared()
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

func (h *Home) note(format string, args ...any) {
	h.mu.Lock()
	defer h.mu.Unlock()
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
