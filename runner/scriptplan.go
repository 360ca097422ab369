package runner

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/skills/interpreter"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// These lie in a folder that every run has to itself.
const (
	ownSkills = "/dev/shm/cordon/skill/"
	ownCache  = "/dev/shm/cordon/cache"
)

// A plan is the command that a script's call comes to.
type plan struct {
	args, env []string
	dir       string
	// input, if not empty, is the JSON that stands in for the caller's input.
	input string
	// places are where the skill's copy is shown. The script runs from the first.
	places   []string
	packages bool
	// hidden has the skill's files that the policy hides.
	hidden map[string]bool
	// copies is set once they are made.
	copies []cordon.Copy
}

// planScript is the gates of the interpreter and of the arguments.
func (r *Runner) planScript(ctx context.Context, j *job) error {
	if j.Script == nil {
		return nil
	}
	var drawn []string
	if r.Scripts.EnvFrom != nil {
		drawn = r.Scripts.EnvFrom(ctx)
	}
	s, host := j.script, os.Environ()
	passed := slices.Concat(j.Env, environ.Build(host, s.grant.Asks.Env, nil))
	chosen := environ.Build(host, nil, slices.Concat(r.Scripts.Env, environ.Build(j.Env, nil, j.Added), drawn))
	j.redactor = j.scriptRedactor(chosen)

	// By what another run could write to, whatever this one's mode is.
	policy := j.enforced()
	policy.Mode = cordon.ModeWorkspaceWrite
	rules, err := access.Compile(policy, j.Env)
	if err != nil {
		return err
	}
	sound := func(path string) bool {
		left := j.Scratch && paths.Within(path, j.Policy.Workspace) && !paths.Within(paths.Home(), j.Policy.Workspace)
		return rules.At(path).ShowsHost() && !rules.At(path).Write && !left
	}
	content, err := s.tree.Read(s.file)
	if err != nil {
		return j.unplaced(err)
	}
	searched := cmp.Or(environ.Get(slices.Concat(passed, chosen), "PATH"), "/usr/local/bin:/usr/bin:/bin")
	// In the skill's own folder the script would find the private copy, which scripts can change.
	installed := func(path string) bool {
		return sound(path) && (j.Script.Dir == "" || !paths.Within(path, j.Script.Dir))
	}
	start, err := r.interpreter(ctx, interpreter.Host{Path: searched, Sound: installed}, s.path, content)
	if err != nil {
		return err
	}

	declared := s.declared()
	p := &plan{places: j.skillPlaces(rules, sound), hidden: hiddenFiles(s.tree, j.Script.Dir, rules), packages: start.Packages}
	if _, foreign := r.Backend.(cordon.Foreign); foreign {
		p.places = []string{ownSkills + j.Args[0]}
	}
	if p.args, p.input, err = scriptArguments(s.path, declared, j.Args[2], j.Args[callWords:]); err != nil {
		return err
	}
	file := path.Join(p.places[0], s.path)
	in := cmp.Or(j.Script.In, declared.In, InWorkspace)
	if p.dir = map[Folder]string{InWorkspace: j.Dir, InSkill: p.places[0], InScript: path.Dir(file)}[in]; p.dir == "" {
		return badArgument("name workspace, skill or script", "%.80q is not a folder that a script can start in", in)
	}
	own := []string{"CORDON_SKILL=" + j.Args[0], "CORDON_SKILL_DIR=" + p.places[0], "CORDON_WORKSPACE=" + j.folder()}
	if p.packages {
		own = append(own, "UV_CACHE_DIR="+ownCache)
	}
	p.args, p.env = slices.Concat(start.Args, []string{file}, p.args), environ.Build(nil, nil, slices.Concat(passed, start.Env, chosen, own))
	j.plan, j.redactor = p, j.scriptRedactor(p.env)
	if err := cmp.Or(checkWords(p.args, chosen), j.check()); err != nil {
		return err
	}
	if p.hidden[s.path] || p.hidden[s.file.Path] {
		return &cordon.Refusal{Gate: cordon.GatePolicy, Message: path.Join(j.Script.Dir, s.path) + " is hidden", Hint: "`cordon policy` shows the rule that hides it"}
	}
	return nil
}

func (r *Runner) interpreter(ctx context.Context, host interpreter.Host, script string, content []byte) (interpreter.Start, error) {
	var failure error
	if foreign, ok := r.Backend.(cordon.Foreign); ok {
		host.Elsewhere = func(name string) (has bool) {
			if failure == nil {
				has, failure = foreign.HasInterpreter(ctx, name)
			}
			return has
		}
	}
	host.Interpreters, host.Allow = r.Scripts.Interpreters, r.Scripts.Allow
	start, err := host.Plan(script, content)
	return start, cmp.Or(failure, err)
}

// declared goes by the file, so that a link to a script is no way round its schema.
func (s *grantedScript) declared() Declared {
	for _, d := range s.grant.Declared {
		if file, found := s.tree.File(d.Path); found && file == s.file {
			return d
		}
	}
	return Declared{}
}

// skillPlaces has the skill's own path first, unless a command could swap a
// folder on the way to it while the interpreter starts.
func (j *job) skillPlaces(rules *access.Rules, sound func(string) bool) []string {
	dir, own := j.Script.Dir, ownSkills+j.Args[0]
	switch {
	case dir == "" || !rules.At(dir).ShowsHost() || paths.Within(j.folder(), dir) || paths.Within(paths.Home(), dir):
		return []string{own}
	case sound(dir):
		return []string{dir}
	}
	return []string{own, dir}
}

func hiddenFiles(tree *skilltree.Tree, dir string, rules *access.Rules) map[string]bool {
	hidden := map[string]bool{}
	for i := 0; i < len(tree.Entries) && dir != ""; i++ {
		name := tree.Entries[i].Path
		if rule := rules.At(path.Join(dir, name)).Rule; rule == cordon.RuleHidden || rule == cordon.RuleSealed || hidden[path.Dir(name)] {
			hidden[name] = true
		}
	}
	return hidden
}

// command puts the plan in place of the call.
func (p *plan) command(cmd cordon.Command) cordon.Command {
	if cmd.Args, cmd.Dir, cmd.Env = p.args, p.dir, p.env; p.input != "" {
		cmd.Stdin, cmd.InputCopy = strings.NewReader(p.input), nil
	}
	return cmd
}

// unplaced is the refusal for a skill whose copy could not be made.
func (j *job) unplaced(err error) error {
	if errors.Is(err, skilltree.ErrChanged) {
		return &cordon.Refusal{Gate: cordon.GateGrant, Message: "in the skill " + j.Args[0] + ", " + err.Error(), Hint: "run the script again"}
	}
	return &cordon.Refusal{
		Gate: cordon.GateAudit, Message: "the skill's private copy cannot be made: " + err.Error(),
		Hint: "free some space in the state folder; `cordon clean` removes this workspace's copies",
	}
}
