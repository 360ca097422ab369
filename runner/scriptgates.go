package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// scriptTerms make a job a script's. Its Args are then the call: the skill, the
// script, the JSON and the list. The command is worked out anew for every
// attempt, so an elevation or a replay passes the same gates.
type scriptTerms struct {
	Dir    string        `json:"dir,omitempty"`
	In     Folder        `json:"in,omitempty"`
	Limits cordon.Limits `json:"limits"`
	// Digest is that of the files that ran.
	Digest string `json:"digest,omitempty"`
}

// callWords is how many of a script job's Args come before the list.
const callWords = 3

// A grantedScript is one that has passed the gate of the grant.
type grantedScript struct {
	tree *skilltree.Tree
	// path is as it was called, and file what that leads to.
	path  string
	file  skilltree.Entry
	grant SkillGrant
}

func (j *job) tool() Tool {
	if j.Script != nil {
		return ToolRunScript
	}
	return ToolRunCommand
}

// firstGates are those that need no policy.
func (r *Runner) firstGates(ctx context.Context, j *job) error {
	if j.Script != nil && j.elevates != "" {
		j.redactor = j.scriptRedactor(nil) // the call has only now been read from its offer
	}
	if refusal := r.enabled(j.tool()); refusal != nil {
		return refusal
	}
	switch {
	case j.Script == nil:
		return j.check()
	case len(j.Args) < callWords:
		return badArgument("export the run again", "the record names no script")
	case !r.Scripts.Enabled:
		return &cordon.Refusal{Gate: cordon.GateEnabled, Message: "skills' scripts are turned off", Hint: "a person can set enabled = true under [skills]"}
	case j.Script.Dir == "" && !r.Scripts.Stored:
		return &cordon.Refusal{
			Gate: cordon.GateEnabled, Message: fmt.Sprintf("%.80s is a stored skill, and their scripts are turned off", j.Args[0]),
			Hint: "a person can set stored = true under [skills]",
		}
	}
	return r.grantGate(ctx, j)
}

func (r *Runner) grantGate(ctx context.Context, j *job) (err error) {
	var s grantedScript
	skill := j.Args[0]
	if s.tree, err = r.skillTree(ctx, skill, j.Script.Dir); err != nil {
		return err
	}
	if s.path, s.file, err = findScript(s.tree, skill, j.Args[1]); err != nil {
		return err
	}
	grants, err := r.storedGrants(ctx, skill)
	if err != nil {
		return r.unrecorded(ctx, err)
	}
	if s.grant, err = chooseGrant(grants, s.tree, skill, j.Script.Dir, s.path); err != nil {
		return err
	}
	// What a person saw, and what ran before, was of other files.
	if (j.elevates != "" || j.script != nil) && s.grant.Digest != j.Script.Digest {
		return &cordon.Refusal{Gate: cordon.GateGrant, Message: "the skill " + skill + " was changed since this call was made", Hint: "run the script again"}
	}
	j.script, j.Script.Digest = &s, s.grant.Digest
	return nil
}

// skillTree hashes the skill in dir, or else the stored one.
func (r *Runner) skillTree(ctx context.Context, skill, dir string) (*skilltree.Tree, error) {
	if err := skilltree.CheckName(skill); err != nil {
		return nil, badArgument("`cordon skill list` has the names", "%v", err)
	}
	if dir != "" {
		tree, err := skilltree.Scan(dir)
		if err != nil {
			return nil, &cordon.Refusal{Gate: cordon.GateGrant, Message: fmt.Sprintf("the skill in %s cannot be hashed: %v", dir, err), Hint: skilltree.Hint}
		}
		return tree, nil
	}
	tree, err := r.trail().Skill(ctx, skill)
	if errors.Is(err, trail.ErrNoSkill) {
		return nil, badArgument("`cordon skill list` has the names", "no skill is stored as %q", skill)
	}
	return tree, r.unrecorded(ctx, err)
}

func findScript(tree *skilltree.Tree, skill, name string) (string, skilltree.Entry, error) {
	candidates := []string{path.Clean(name)}
	if !strings.Contains(name, "/") {
		candidates = append(candidates, "scripts/"+name)
	}
	for _, candidate := range candidates {
		if file, found := tree.File(candidate); found && !path.IsAbs(candidate) {
			return candidate, file, nil
		}
	}
	hint := "its scripts are " + textfmt.Some(tree.Scripts(), 50)
	if len(tree.Scripts()) == 0 {
		hint = "it has no scripts"
	}
	if i := slices.IndexFunc(tree.LeftOut, func(why string) bool { return strings.HasPrefix(why, candidates[len(candidates)-1]+" is ") }); i >= 0 {
		hint = tree.LeftOut[i] + "; " + hint
	}
	return "", skilltree.Entry{}, badArgument(hint, "the skill %s has no script %.200q", skill, name)
}

// chooseGrant returns the newest valid grant, or says why the nearest one is not.
func chooseGrant(grants []storedGrant, tree *skilltree.Tree, skill, dir, script string) (SkillGrant, error) {
	digest, why, others := tree.Digest(), "", []string{}
	for _, g := range slices.Backward(grants) {
		covers, same := g.Script == "" || g.Script == script, g.Digest == digest
		switch {
		case covers && same && g.standing():
			return g.SkillGrant, nil
		case !covers && same && g.standing():
			others = append(others, g.Script)
		case !covers || why != "" || !same && g.Dir != dir:
		case !g.Revoked.IsZero():
			why = fmt.Sprintf("the grant of the skill %s was revoked by %s at %s", skill, g.RevokedBy, moment(g.Revoked))
		case !g.standing():
			why = fmt.Sprintf("the grant of the skill %s expired at %s", skill, moment(g.Expires))
		default:
			why = fmt.Sprintf("the skill %s has changed since it was granted: %s", skill, textfmt.Some(tree.Changes(g.Files), 20))
		}
	}
	if i := slices.IndexFunc(grants, func(g storedGrant) bool { return g.standing() && g.Digest != digest && g.Dir != dir }); len(others) > 0 {
		why = fmt.Sprintf("the skill %s is granted only for %s", skill, textfmt.Some(others, 20))
	} else if i >= 0 && why == "" {
		why = fmt.Sprintf("the skill %s in %s has no grant; the one in %s has, and differs: %s",
			skill, cmp.Or(dir, "the store"), cmp.Or(grants[i].Dir, "the store"), textfmt.Some(tree.Changes(grants[i].Files), 20))
	}
	return SkillGrant{}, &cordon.Refusal{
		Gate: cordon.GateGrant, Message: cmp.Or(why, "the skill "+skill+" has no grant"),
		Hint: "a person can review it and run: cordon skill grant " + textfmt.Word(skill),
	}
}
