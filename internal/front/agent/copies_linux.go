package agent

import (
	"crypto/rand"
	"errors"
	"os"
	"path"
	"reflect"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

const maxDocument = 64 << 20

// A fileCopy is a [File] on this host.
type fileCopy struct {
	File
	place place
	real  string
	// original is the real file, with its secrets, and shown has stand-ins for them. exists is false if both are empty.
	original *document
	shown    []byte
	exists   bool
	// base is shown with Cordon's additions, and added has their keys.
	base  *document
	added []keyPath
	// carried has the changes of earlier sessions.
	carried []change
	// lastGood is the copy as it last was with its pinned keys intact.
	lastGood []byte
}

func (h *Home) copyOf(p place, file File) *fileCopy {
	c := &fileCopy{File: file, place: p, real: path.Join(p.real, file.Name)}
	if file.Path != "" && h.person.Getenv(p.Variable) == "" {
		c.real = paths.Expand(file.Path, h.person.Home(), p.real)
	}
	return c
}

func (c *fileCopy) own() string { return path.Join(c.place.own, c.Name) }

func (c *fileCopy) load() (err error) {
	c.original, c.exists, err = readReal(c.real)
	if err != nil {
		return cordon.GatePolicy.Refuse("fix or move that file", "the agent's %s cannot be read: %v", c.real, err)
	}
	return nil
}

// renew takes over what the agent may change in its copy, and makes that anew from the real file.
func (h *Home) renew(c *fileCopy) error {
	kept, remembered := h.sortChanges(c, h.changesTo(c))
	// Sessions that end together would lose each other's changes. No command can open this directory.
	lock, err := filelock.OpenDir(path.Dir(h.Dir))
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := filelock.Wait(lock); err != nil {
		return err
	}
	if err := c.load(); err != nil {
		return err
	}
	if !c.keep(kept) {
		remembered = append(remembered, kept...)
	}
	if err := h.makeBase(c); err != nil {
		return err
	}
	// Only now is it known which keys Cordon sets.
	c.carried = h.withoutPinned(c, remembered)
	return h.writeCopy(c)
}

// keep makes changes in the real file. It is false if that cannot be written, as when a package manager owns it.
func (c *fileCopy) keep(changes []change) bool {
	updated := c.original.clone()
	if !updated.apply(changes) {
		return true
	}
	if writeReal(c.real, updated) != nil {
		return false
	}
	c.original, c.exists = updated, true
	return true
}

func (h *Home) makeBase(c *fileCopy) (err error) {
	masked := h.keys.masked(c)
	c.base, c.added = masked.clone(), nil
	additions := h.additions(c)
	c.base.add(nil, additions)
	for _, addition := range appendChanges(nil, nil, map[string]any{}, additions) {
		c.added = append(c.added, addition.key)
	}
	if h.Hook == "codex" && c.Name == "config.toml" {
		h.trustCodexHooks(c)
	}
	c.shown, err = masked.bytes()
	return err
}

func (h *Home) basePath(c *fileCopy) string { return path.Join(h.Dir, baseDir, c.Name) }

func (h *Home) writeCopy(c *fileCopy) error {
	edited := c.base.clone()
	needed := edited.apply(c.carried) || c.exists || len(c.Add) > 0
	base, err := c.base.bytes()
	if err != nil {
		return err
	}
	c.lastGood, err = edited.bytes()
	if err != nil {
		return err
	}
	// The copy goes first, or after a crash it would be compared with a base that it was not made from.
	if err := errors.Join(h.makeDirs(path.Dir(c.own())), h.inside.RemoveAll(c.own())); err != nil {
		return err
	}
	err = errors.Join(os.MkdirAll(path.Dir(h.basePath(c)), 0o700), os.WriteFile(h.basePath(c), base, 0o600))
	if err != nil || !needed {
		return err
	}
	return h.replaceCopy(c, c.lastGood)
}

// replaceCopy does so in one step, whatever the agent has put in the copy's place.
func (h *Home) replaceCopy(c *fileCopy, data []byte) error {
	if err := h.makeDirs(path.Dir(c.own())); err != nil {
		return err
	}
	if info, err := h.inside.Lstat(c.own()); err == nil && info.IsDir() {
		_ = h.inside.RemoveAll(c.own()) // or Rename says why
	}
	name := c.own() + "." + rand.Text()
	temp, err := h.inside.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err := errors.Join(err, temp.Close()); err != nil {
		return errors.Join(err, h.inside.Remove(name))
	}
	return h.inside.Rename(name, c.own())
}

// changesTo returns what the agent has done to a copy. One that it has removed or spoilt has no changes.
func (h *Home) changesTo(c *fileCopy) []change {
	base, exists, err := readReal(h.basePath(c))
	if err != nil || !exists {
		return nil
	}
	data, err := paths.ReadIn(h.ownPath(""), c.own(), maxDocument)
	if err != nil || len(data) == 0 {
		return nil
	}
	edited, err := parseDocument(c.Name, data)
	if err != nil {
		return nil
	}
	return changesBetween(base, edited)
}

// sortChanges decides what reaches the real file, and what later confined sessions see. The rest is dropped.
func (h *Home) sortChanges(c *fileCopy, changes []change) (kept, remembered []change) {
	var dropped []change
	for _, changed := range changes {
		switch {
		case h.keys.isNewSecret(c, changed):
			h.note(loginNote, c.real)
		case c.Login:
		case changed.key.within(c.Protect), c.hasWrongType(changed):
			dropped = append(dropped, changed)
		case changed.key.within(c.Keep):
			kept = append(kept, changed)
		default:
			remembered = append(remembered, changed)
		}
	}
	h.noteChanges(droppedNote, c, dropped)
	return kept, remembered
}

// withoutPinned returns the changes that last for confined sessions, and tells of the new ones.
func (h *Home) withoutPinned(c *fileCopy, changes []change) (lasting []change) {
	var dropped, fresh []change
	for _, changed := range changes {
		if c.isPinned(changed) {
			dropped = append(dropped, changed)
			continue
		}
		lasting = append(lasting, changed)
		isOld := slices.ContainsFunc(c.carried, func(old change) bool { return reflect.DeepEqual(old, changed) })
		if h.prepared && !isOld && !changed.key.within(c.Quiet) {
			fresh = append(fresh, changed)
		}
	}
	h.noteChanges(droppedNote, c, dropped)
	h.noteChanges("the change to %s at %s holds only for `cordon agent` in this workspace", c, fresh)
	return lasting
}

const (
	droppedNote = "%s was not changed at %s; make such a change outside `cordon agent`"
	loginNote   = "a login or key from inside is not kept in %s; enter it outside `cordon agent`"
)

func (h *Home) noteChanges(format string, c *fileCopy, changes []change) {
	if keys := keysOf(changes); keys != "" {
		h.note(format, c.real, keys)
	}
}

// keysOf names some of them for a person.
func keysOf(changes []change) string {
	var keys []string
	for _, changed := range changes {
		if !changed.isBlank() {
			keys = append(keys, textfmt.Shorten(textfmt.Word(changed.key.String()), 80))
		}
	}
	return textfmt.Some(slices.Compact(keys), 3)
}

// hasWrongType keeps a harmless key from spoiling its file, and with that the person's rules and hooks.
func (c *fileCopy) hasWrongType(changed change) bool {
	for key, name := range c.Types {
		if !changed.key.within([]string{key}) {
			continue
		}
		if changed.key.String() != key {
			return true
		}
		switch changed.is.(type) {
		case nil:
			return false
		case string:
			return name != "string"
		case bool:
			return name != "boolean"
		}
		return true
	}
	return false
}
