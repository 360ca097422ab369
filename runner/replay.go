package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Replay asks to run a recorded command again and compare what happens.
type Replay struct {
	// Run is a result's ID, or a start of it. File, if not nil, is an export to replay in its place.
	Run  string
	File io.Reader
	// Policy is the one in force now. A run of this store keeps its own folder
	// and policy, less what this one hides and protects. An export runs in this
	// one's workspace, and gets only what both allow.
	Policy cordon.Policy
	// Instead runs the command under Policy alone, to show what that changes.
	Instead bool
	// Env is as in [cordon.Command]. An export gets a secret only if it is here or in [cordon.Policy.Env].
	Env []string
	// Stdin, if not nil, stands in for the recorded input.
	Stdin   io.Reader
	Signals <-chan os.Signal
}

// Replay runs a command again as a new run, through every gate. Nothing that an
// approval gave the first run is given again.
func (r *Runner) Replay(ctx context.Context, p Replay) (*Comparison, error) {
	if err := r.usable(); err != nil {
		return nil, err
	}
	c, err := r.loadRecord(ctx, p)
	if err != nil {
		return nil, err
	}
	p.Policy.Host, c.Policy.Host = r.Host, r.Host
	bounded := p.File != nil
	// What a policy file was trusted with then is not revived.
	if !bounded {
		bounded, err = r.trail().DistrustedSince(ctx, c.Policy.Workspace, c.ID)
		if err != nil {
			return nil, r.unrecorded(ctx, err)
		}
	}
	policy, notes, err := p.policy(&c, bounded)
	if err != nil {
		return nil, err
	}
	cmd, refusal := p.command(&c, policy, bounded)
	// Every variable is given, so none comes from this process by the allow-list.
	j := r.newJob(cmd, policy)
	j.Env = cmd.Env
	j.replays = c.ID
	j.Scratch = c.Scratch != ""
	j.Preview = c.Command.Preview
	j.Added = slices.DeleteFunc(slices.Clone(cmd.Env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return p.File == nil && !slices.Contains(c.Command.Added, name)
	})
	if c.Command.Script != nil {
		r.replayScript(ctx, j, &c, p)
	}
	if refusal != nil {
		r.plugIn(j)
		return nil, r.refuse(ctx, j, cmp.Or(r.enabled(j.tool()), refusal))
	}
	result, err := r.attempt(ctx, j)
	if result == nil {
		return nil, err
	}
	if j.Script != nil && j.Script.Digest != c.Command.Script.Digest {
		notes = append(notes, "the skill's files are not those of the recorded run")
	}
	comparison := compare(&c, j, result)
	comparison.Notes = append(notes, comparison.Notes...)
	return comparison, err
}

func (r *Runner) loadRecord(ctx context.Context, p Replay) (record, error) {
	if p.File != nil {
		return readExport(p.File)
	}
	return r.recordOf(ctx, p.Run)
}

// replayScript makes the job a script's. A script has rights that a command
// has not, so an export chooses neither its variables nor its limits.
func (r *Runner) replayScript(ctx context.Context, j *job, c *record, p Replay) {
	script := *c.Command.Script
	j.Script = &script
	if p.File != nil || p.Instead {
		script.Limits = cordon.Limits{}
	}
	if p.File == nil || len(j.Args) == 0 {
		return
	}
	j.Env, j.Added = environ.Build(j.account().Environ(), j.Policy.Env, p.Env), p.Env
	script.Dir = skillFolder(c.relocate(j.Policy.Workspace)(script.Dir))
	grants, _ := r.SkillGrants(ctx, j.Args[0]) // the gate reports a failure
	for _, g := range grants {
		if g.Digest == script.Digest && !paths.IsDir(script.Dir) {
			script.Dir = g.Dir
		}
	}
}

// relocate returns the way from the recorded machine's paths to this one's.
func (c *record) relocate(workspace string) func(string) string {
	home := account.Of(c.Policy.Host).Home()
	return func(path string) string {
		for _, move := range [][2]string{{c.Policy.Workspace, workspace}, {c.Command.Home, home}} {
			if paths.Within(path, move[0]) && move[0] != "/" {
				return move[1] + path[len(move[0]):]
			}
		}
		return path
	}
}

// policy, if bounded, allows no more than the one in force.
func (p Replay) policy(c *record, bounded bool) (policy cordon.Policy, notes []string, err error) {
	now := p.Policy
	if p.File == nil {
		now.Workspace = c.Policy.Workspace
		if paths.Canonical(now.Workspace) != now.Workspace {
			return policy, nil, cordon.GatePolicy.Refuse("export the run, and replay the file where you mean it to run",
				"%s has become a link", now.Workspace)
		}
	}
	if err := access.Validate(now); err != nil {
		return policy, nil, err
	}
	now.Workspace = access.Workspace(now)
	var withheld []string
	switch {
	case p.Instead:
		policy = now
	case bounded:
		policy, withheld = access.Intersect(bytejson.Rewrite(c.Policy, c.relocate(now.Workspace)), now)
	default:
		policy, withheld = access.Tighten(c.Policy, now)
	}
	policy.Ask = false
	policy.Hooked = c.Policy.Hooked
	if len(withheld) > 0 {
		notes = append(notes, fmt.Sprintf("the policy in force here does not allow %.1000s", strings.Join(withheld, ", ")))
	}
	return policy, notes, nil
}

// command returns the recorded command with its secrets and its input back in place.
func (p Replay) command(c *record, policy cordon.Policy, bounded bool) (cordon.Command, *cordon.Refusal) {
	caller := account.Of(p.Policy.Host)
	recipe, given := c.Command, environ.Build(caller.Environ(), nil, p.Env)
	cmd := cordon.Command{Args: recipe.Args, Dir: recipe.Dir, Stdin: p.Stdin, Signals: p.Signals}
	secrets := slices.DeleteFunc(caller.Environ(), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		if bounded && !environ.Allowed(name, p.Policy.Env) {
			return true
		}
		// The first run's caller gave another value, and must not get this process's by naming it.
		return recipe.Given[name] != "" && recipe.Given[name] != mark(name, value)
	})
	secrets = append(secrets, given...)
	if p.File != nil {
		cmd.Dir = c.relocate(policy.Workspace)(cmd.Dir)
		if !paths.Within(cmd.Dir, policy.Workspace) {
			cmd.Dir = ""
		}
	}
	var missing []string
	lookUp := func(name string) string {
		value, ok := environ.Lookup(secrets, name)
		if !ok && !slices.Contains(missing, name) {
			missing = append(missing, name)
		}
		return value
	}
	if len(recipe.Env)+len(recipe.Secrets) > maxVariables {
		return cmd, cordon.GateArguments.Refuse("export the run again", "the record has over %d variables", maxVariables)
	}
	for _, entry := range recipe.Env {
		name, value, recorded := strings.Cut(entry, "=")
		switch own, set := environ.Lookup(secrets, name); {
		case !recorded:
			value = lookUp(name)
		case p.File == nil:
		case slices.Contains(recipe.Added, name) || portable(name, value):
			value = c.relocate(policy.Workspace)(value)
		case !set:
			continue
		default:
			value = own // the other machine's paths mean nothing here
		}
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	for _, name := range recipe.Secrets {
		lookUp(name)
	}
	cmd.Env = environ.Build(nil, nil, slices.Concat(cmd.Env, given))
	restore := redact.Restorer(recipe.Secrets, secrets)
	cmd.Args = bytejson.Rewrite(cmd.Args, restore)
	if p.Stdin == nil && len(recipe.Input) > 0 {
		cmd.Stdin = strings.NewReader(restore(recipe.Input))
	}
	if recipe.Merged {
		cmd.Stdout, cmd.Stderr = io.Discard, io.Discard
	}
	switch {
	case recipe.ArgsLost:
		return cmd, cordon.GateArguments.Refuse("pass a secret in a variable, which a replay takes by name",
			"the command of run %s held a secret, which was not stored", c.ID)
	case recipe.InputLost != "" && p.Stdin == nil:
		return cmd, cordon.GateArguments.Refuse("give it again with --input FILE",
			"the input of run %s was not stored, as %.80s", c.ID, recipe.InputLost)
	case len(missing) > 0:
		return cmd, cordon.GateArguments.Refuse("set each one and add --env NAME",
			"run %s needs the secrets %.300s, which were recorded by name", c.ID, strings.Join(missing, ", "))
	}
	return cmd, nil
}

// portable reports whether an environment variable means the same on another machine.
func portable(name, value string) bool {
	return !strings.Contains(value, "/") && name != "USER" && name != "LOGNAME"
}

// maxVariables bounds the work that a file from elsewhere can cause.
const maxVariables = 4096
