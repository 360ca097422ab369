package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/skills/hiddencode"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
	"github.com/cordon-run/cordon/store"
)

// hookedScripts runs the skills' scripts that a hooked command starts.
type hookedScripts struct {
	*app
	config *config.Config
	// policy is the command's, less what an approval has added.
	policy cordon.Policy
	// hints takes what the model is told, if it does not read this process's standard error.
	hints *hook.Hints
}

// gateScripts has r's hooked commands start skills' scripts through their gates.
func (a *app) gateScripts(r *runner.Runner, c *config.Config) {
	r.ScriptGate = func(backend cordon.Backend, policy cordon.Policy) cordon.Backend {
		binary, err := os.Executable()
		if err != nil {
			binary = "cordon"
		}
		scripts := hookedScripts{app: a, config: c, policy: policy, hints: &hook.Hints{}}
		return hook.ScriptGate{
			Backend:   backend,
			Binary:    binary,
			Dirs:      c.SkillDirs,
			Run:       scripts.run,
			Ungranted: scripts.ungranted,
			Hints:     scripts.hints,
		}
	}
}

func (h hookedScripts) discover(ctx context.Context) (*skill.Set, error) {
	return skill.Discover(ctx, skill.Sources{
		Workspace: h.policy.Workspace,
		Home:      account.Process().Home(),
		Dirs:      h.config.SkillDirs,
		Store:     (*store.Store)(h.trail()),
	})
}

// ungranted is [hook.ScriptGate.Ungranted].
func (h hookedScripts) ungranted(ctx context.Context, reach hook.Reach) (hidden []hiddencode.Skill, _ error) {
	set, err := h.discover(ctx)
	if err != nil {
		return nil, err
	}
	for _, found := range set.Skills {
		for _, dir := range append([]string{found.Dir}, found.Shadows...) {
			if !paths.IsDir(dir) || !reach.Names(dir) {
				continue
			}
			code, err := h.ungrantedCode(ctx, found.Name, paths.Canonical(dir))
			if err != nil {
				return nil, err
			}
			const why = " from a command that could start them, as these files have no grant"
			hidden = append(hidden, hiddencode.Skill{Name: found.Name, Why: why, Code: code})
		}
	}
	return hidden, nil
}

// ungrantedCode returns the paths of a skill's code that no grant of these very files covers.
func (h hookedScripts) ungrantedCode(ctx context.Context, name, dir string) ([]string, error) {
	// Whoever works in a skill is writing it.
	if paths.Within(h.policy.Workspace, dir) {
		return nil, nil
	}
	grants, err := h.runner(h.config, nil).SkillGrants(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(grants) > 0 {
		tree, err := skilltree.Scan(dir)
		grants = slices.DeleteFunc(grants, func(g runner.SkillGrant) bool { return err != nil || g.Digest != tree.Digest() })
	}
	return skilltree.CodeIn(dir, func(file string) bool {
		return !slices.ContainsFunc(grants, func(g runner.SkillGrant) bool { return g.Script == "" || g.Script == file })
	}), nil
}

func (h hookedScripts) run(ctx context.Context, call hook.ScriptCall, cmd cordon.Command) (status int, isSkill bool) {
	h.policy, _ = access.Tighten(h.policy, h.config.Policy) // an elevation may come after a change of the config
	set, err := h.discover(ctx)
	if err != nil {
		return exitRefused, true
	}
	r := h.runner(h.config, awaitPerson(cmp.Or(h.config.ApprovalTimeout, 5*time.Minute), &session{}))
	if call.ByName {
		return h.runByName(ctx, r, set, call, cmd), true
	}
	script, isSkill := h.scriptAt(set, call)
	if !isSkill {
		return 0, false
	}
	cmd.Args = call.Args
	switch {
	case call.Dir == script.Dir:
		script.In = runner.InSkill
	case paths.Within(call.Dir, script.Dir):
		script.In = runner.InScript
	default:
		cmd.Dir = call.Dir
	}
	if call.Sourced {
		refusal := cordon.GateInterpreter.Refuse("start it as a program", "a skill's script cannot be sourced")
		return h.tell(call, nil, r.RefuseScript(ctx, script, cmd, h.policy.Workspace, refusal)), true
	}
	result, err := r.RunScript(ctx, script, cmd, h.policy)
	return h.tell(call, result, err), true
}

// scriptAt finds the skill that holds a file, also if that skill did not load or another has its name.
func (h hookedScripts) scriptAt(set *skill.Set, call hook.ScriptCall) (runner.Script, bool) {
	for _, dir := range call.SkillDirs() {
		// Whoever works in a skill is writing it.
		if paths.Within(h.policy.Workspace, dir) {
			break
		}
		isDir := func(other string) bool { return other != "" && paths.Canonical(other) == dir }
		script := runner.Script{Dir: dir, Path: strings.TrimPrefix(call.File, dir+"/")}
		if call.Dir == dir {
			script.Path = cmp.Or(call.Module, script.Path)
		}
		for _, found := range set.Skills {
			if isDir(found.Dir) || slices.ContainsFunc(found.Shadows, isDir) {
				script.Skill = found.Name
				return script, true
			}
		}
		if slices.ContainsFunc(set.Warnings, func(w skill.Warning) bool { return isDir(filepath.Dir(w.Path)) }) {
			script.Skill = filepath.Base(dir)
			return script, true
		}
	}
	return runner.Script{}, false
}

// runByName is `cordon skill run`, with only the flags that leave the policy as it is.
func (h hookedScripts) runByName(
	ctx context.Context, r *runner.Runner, set *skill.Set, call hook.ScriptCall, cmd cordon.Command,
) int {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	arguments, in, asJSON := flags.String("args", "", ""), flags.String("dir", "", ""), flags.Bool("json", false, "")
	if err := flags.Parse(call.Args); err != nil || flags.NArg() < 2 {
		const hint = "cordon skill run NAME SCRIPT [--args JSON] [--dir NAME] [--json] [-- ARG...]"
		return h.tell(call, nil, cordon.GateArguments.Refuse(hint, "under the hook a script is started only like this"))
	}
	script := runner.Script{Skill: flags.Arg(0), Path: flags.Arg(1), JSON: *arguments, In: runner.Folder(*in)}
	cmd.Args = flags.Args()[2:]
	if paths.Within(call.Dir, h.policy.Workspace) {
		cmd.Dir = call.Dir
	}
	output, _ := cmd.Stdout.(*os.File) // as the gate passes it
	if *asJSON {
		cmd.Stdout, cmd.Stderr = nil, nil
	}
	result, err := set.Run(ctx, r, script, cmd, h.policy)
	if *asJSON && result != nil {
		_ = writeJSON(output, result) // its reader has gone
	} else if *asJSON {
		_ = writeJSON(output, documentOf(err))
	}
	return h.tell(call, result, err)
}

// tell reaches the model whatever the command redirects, and returns the script's status.
func (h hookedScripts) tell(call hook.ScriptCall, result *cordon.Result, err error) (status int) {
	// A server's standard error is only its log.
	isServer := !slices.Contains([]string{"run", "elevate", "replay"}, h.command.Name())
	say := func(line string) { notice("%s", line) }
	if isServer {
		say = h.hints.Add
	}
	if result == nil {
		tellRefusal(asRefusal(err), say)
		return exitRefused
	}
	if call.Assigns {
		say("a skill's script does not get the variables that a command sets; give it arguments")
	}
	switch {
	case !isServer:
		var denied cordon.Result
		explain(withoutDenials(result, &denied), blockedLines)
		tellModel(&denied)
	case result.Restricted:
		say("a skill's script was blocked; it is run " + result.ID)
	}
	return result.ExitCode
}

func tellRefusal(refusal *cordon.Refusal, say func(line string)) {
	say("the skill's script was not run: " + textfmt.Line(refusal.Message))
	if refusal.Gate == cordon.GateGrant {
		say("do not work around it; tell the user that " + textfmt.Line(refusal.Hint))
	} else if refusal.Hint != "" {
		say(textfmt.Line(refusal.Hint))
	}
}
