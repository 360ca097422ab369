// Package settings puts Cordon's hook into an agent's settings, and takes it out again.
package settings

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/front/hook"
)

// A Setup says whose settings are to change, and how.
type Setup struct {
	Agent    hook.Agent
	Launcher hook.Launcher
	// Project is a folder with no links in its path, or empty for the user's settings.
	Project string
	Undo    bool
	// State is Cordon's state folder.
	State string
}

// A Change is what is to happen to one file.
type Change struct {
	Path string `json:"path"`
	// Action is create, update, remove or none.
	Action string `json:"action"`
	Diff   string `json:"diff,omitempty"`
	// Loose says that the file has comments or trailing commas, and Marked that it has a BOM.
	Loose  bool `json:"-"`
	Marked bool `json:"-"`
	// Off says that the file turns hooks off, and Shared that it has others for the same event.
	Off    bool `json:"-"`
	Shared bool `json:"-"`

	target, top   string
	before, after content
	// original is where a file is kept that removing our part would not give
	// back, such as one with an empty "hooks".
	original   string
	keep, undo bool
}

// Plan works out every change, and makes none.
func (s Setup) Plan() (changes []Change, err error) {
	if binary := s.Launcher.Binary; s.Agent.Name == "codex" && !s.Undo && hook.Quote(binary) != binary {
		return nil, fmt.Errorf("the path %s needs quotes in a shell, and Codex's rules match no such program", binary)
	}
	l := layoutOf(s.Agent, s.Launcher, s.Project)
	top := l.user
	if s.Project != "" {
		top = filepath.Join(s.Project, l.project)
	}
	for _, f := range l.files {
		c := Change{Path: filepath.Join(top, f.name), top: top, undo: s.Undo}
		if err := s.plan(&c, f.editor); err != nil {
			return nil, fmt.Errorf("%s is left as it was: %w", c.Path, err)
		}
		changes = append(changes, c)
	}
	return changes, nil
}

func (s Setup) plan(c *Change, e editor) (err error) {
	// The user's own links are followed, as to a folder of dotfiles. A project's may be a stranger's.
	c.target = paths.Canonical(c.Path)
	if s.Project != "" && !paths.Within(c.target, s.Project) {
		return fmt.Errorf("a link leads out of the project, to %s", c.target)
	}
	c.before, err = read(c.target)
	if err != nil {
		return err
	}
	c.original = filepath.Join(s.State, "settings", fmt.Sprintf("%x", sha256.Sum256([]byte(c.target))))
	if s.Undo {
		err = c.planUndo(e)
	} else {
		err = c.planInstall(e, s.Agent.Event)
	}
	switch {
	case err != nil:
		return err
	case c.before == c.after:
		c.Action = "none"
	case !c.before.exists:
		c.Action = "create"
	case !c.after.exists:
		c.Action = "remove"
	default:
		c.Action = "update"
	}
	if c.Action == "none" {
		return nil
	}
	// Replacing the file would get past its mode.
	if info, err := os.Stat(c.target); err == nil && info.Mode()&0o222 == 0 {
		return errors.New("it is read-only")
	}
	c.Diff = string(diff.Diff(c.Path, []byte(c.before.text), c.Path, []byte(c.after.text)))
	return nil
}

func (c *Change) planInstall(e editor, event string) error {
	text, err := e.install(c.before.text)
	if err != nil {
		return err
	}
	c.after = content{text, true}
	if root, err := document(text).parse(); err == nil {
		c.Loose = !root.IsStandard()
		_, c.Marked = textfmt.CutBOM(text)
		c.Off = spelled(below(root, "disableAllHooks")) == "true" || spelled(below(root, "hooksConfig", "enabled")) == "false"
		if groups := below(root, "hooks", event); groups != nil {
			c.Shared = len(entries(groups)) > 1
		}
	}
	// Neither can fail now, unless the edit broke the file.
	without, err := e.remove(c.before.text)
	undone, broken := e.remove(text)
	hadNoneOfOurs := c.before.exists && without == c.before.text
	c.keep = hadNoneOfOurs && (undone != without || undone == "")
	return errors.Join(err, broken)
}

func (c *Change) planUndo(e editor) error {
	text, err := e.remove(c.before.text)
	c.after = c.before
	if err != nil || text == c.before.text {
		return err
	}
	c.after = content{text, text != ""}
	if original, err := read(c.original); err == nil && original.exists {
		installed, _ := e.install(original.text)
		if undone, err := e.remove(installed); err == nil && undone == text {
			c.after = original
		}
	}
	return nil
}

// Apply makes the change, unless the file is no longer as it was planned for.
func (c Change) Apply() error {
	if c.Action == "none" {
		return nil
	}
	if now, err := read(c.target); err != nil || now != c.before || paths.Canonical(c.Path) != c.target {
		return fmt.Errorf("%s has changed meanwhile, and is left as it is", c.Path)
	}
	if c.keep {
		if err := write(c.original, c.before.text, 0o600); err != nil {
			return err
		}
	}
	var err error
	if c.after.exists {
		err = write(c.target, c.after.text, 0o644)
	} else {
		err = c.removeFile()
	}
	if err == nil && (c.undo || !c.before.exists) {
		_ = os.Remove(c.original) // there seldom is one
	}
	return err
}

// removeFile also removes the directories that it leaves empty.
func (c Change) removeFile() error {
	if err := os.Remove(c.target); err != nil {
		return err
	}
	for dir := filepath.Dir(c.Path); paths.Within(dir, c.top) && paths.IsDir(dir); dir = filepath.Dir(dir) {
		_ = os.Remove(dir) // only if it is empty
	}
	return nil
}
