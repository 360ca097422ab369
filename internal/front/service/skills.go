package service

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
)

// Skills returns the tenant's stored ones, and those in the operator's folders: enough
// of them to answer for a name, and all if it is empty.
func (t *Tenant) Skills(ctx context.Context, name string) (*skill.Set, error) {
	return skill.Lookup(ctx, skill.Sources{Dirs: t.service.Config.SkillDirs, Store: t.Runner().Store}, name)
}

// A SkillFile is one file of a skill that a client sends.
type SkillFile struct {
	Path       string `json:"path"`
	Text       string `json:"text,omitempty"`
	Base64     []byte `json:"base64,omitempty" jsonschema:"The content, in place of text"`
	Executable bool   `json:"executable,omitempty"`
}

// PutSkill stores a skill, whose SKILL.md must give it this name.
func (t *Tenant) PutSkill(ctx context.Context, name string, files []SkillFile, by string) (*skill.Contents, error) {
	if err := skilltree.CheckName(name); err != nil || !filepath.IsLocal(name) || name != filepath.Base(name) {
		return nil, cordon.GateArguments.Refuse("use the name in its SKILL.md", "%.80q cannot name a skill", name)
	}
	spool, err := statedir.NewScratch(t.folders.State, false)
	if err != nil {
		return nil, err
	}
	defer spool.Close(false) // the next sweep removes what is left
	dir := filepath.Join(spool.Workspace, name)
	for _, file := range files {
		if err := file.write(dir); err != nil {
			return nil, err
		}
	}
	set, err := skill.Discover(ctx, skill.Sources{Dirs: []string{dir}})
	if err != nil {
		return nil, err
	}
	if len(set.Skills) == 1 && set.Skills[0].Name != name {
		return nil, cordon.GateArguments.Refuse("put it under that name",
			"its SKILL.md calls the skill %.80q", set.Skills[0].Name)
	}
	contents, err := skill.Put(ctx, t.Runner().Store, dir, by)
	if refused, ok := errors.AsType[*cordon.Refusal](err); ok {
		refused.Message = strings.ReplaceAll(refused.Message, dir, name) // the client knows of no such folder
	}
	return contents, err
}

// wellFormed reports whether the path is clean and inside the skill, and the content is given in one form.
func (f SkillFile) wellFormed() bool {
	if !filepath.IsLocal(f.Path) || path.Clean(f.Path) != f.Path || len(f.Path) > 1024 {
		return false
	}
	return f.Text == "" || len(f.Base64) == 0
}

func (f SkillFile) write(dir string) error {
	const hint = "give each file once, by a path that starts at the skill's folder, with text or base64"
	if !f.wellFormed() {
		return cordon.GateArguments.Refuse(hint, "the file %.200q is not well-formed", f.Path)
	}
	name := filepath.Join(dir, f.Path)
	_ = os.MkdirAll(filepath.Dir(name), 0o700) // the next call fails too
	mode := fs.FileMode(0o600)
	if f.Executable {
		mode = 0o700
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return cordon.GateArguments.Refuse(hint, "the file %.200q cannot be made: %v", f.Path, errors.Unwrap(err))
	}
	_, err = file.WriteString(f.Text + string(f.Base64))
	return errors.Join(err, file.Close())
}

// ReviewSkill draws up a grant. A tenant's approver is not the operator, so it has
// none of the server's variables, and no limit above the policy's.
func (t *Tenant) ReviewSkill(ctx context.Context, c *skill.Contents, script string) (runner.SkillGrant, error) {
	policy, err := t.Policy("", "")
	if err != nil {
		return runner.SkillGrant{}, err
	}
	g, err := c.Review(ctx, t.Runner(), script, policy)
	g.Asks.Env, g.Asks.Limits = nil, Cut(g.Asks.Limits, policy.Limits)
	return g, err
}
