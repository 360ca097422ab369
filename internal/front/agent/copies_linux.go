package agent

import (
	"errors"
	"os"
	"path"
	"slices"

	"github.com/cordon-run/cordon"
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
	if err := c.load(); err != nil {
		return err
	}
	if c.original.apply(kept) {
		if err := writeReal(c.real, c.original); err != nil {
			return err
		}
		c.exists = true
	}
	base := h.keys.masked(c)
	var err error
	c.shown, err = base.bytes()
	if err != nil {
		return err
	}
	base.add(nil, h.added(c))
	if h.Hook == "codex" && c.Name == "config.toml" {
		h.trustCodexHooks(c, base)
	}
	return h.writeCopy(c, base, remembered)
}

func (h *Home) basePath(c *fileCopy) string { return path.Join(h.Dir, baseDir, c.Name) }

func (h *Home) writeCopy(c *fileCopy, base *document, remembered []change) error {
	edited := base.clone()
	needed := edited.apply(remembered) || c.exists || len(c.Add) > 0
	baseData, baseErr := base.bytes()
	data, err := edited.bytes()
	err = errors.Join(baseErr, err, h.makeDirs(path.Dir(c.own())), h.inside.RemoveAll(c.own()))
	if err == nil {
		err = errors.Join(os.MkdirAll(path.Dir(h.basePath(c)), 0o700), os.WriteFile(h.basePath(c), baseData, 0o600))
	}
	if err != nil || !needed {
		return err
	}
	return h.inside.WriteFile(c.own(), data, 0o600)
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
	var dropped []string
	for _, changed := range changes {
		switch {
		case h.keys.isNewSecret(c, changed):
			h.note("a login or key from inside is not kept in %s; enter it outside `cordon agent`", c.real)
		case c.Login:
		case changed.key.within(c.Protect):
			if !changed.isBlank() {
				dropped = append(dropped, textfmt.Shorten(textfmt.Word(changed.key.String()), 80))
			}
		case changed.key.within(c.Keep):
			kept = append(kept, changed)
		default:
			remembered = append(remembered, changed)
		}
	}
	if len(dropped) > 0 {
		h.note("%s was not changed at %s; make such a change outside `cordon agent`",
			c.real, textfmt.Some(slices.Compact(dropped), 3))
	}
	return kept, remembered
}
