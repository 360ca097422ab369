package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/preview"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A job is one attempt at a command.
type job struct {
	terms
	id, by            string
	elevates, replays string
	stated            string // the caller's reason for an elevation
	streams           cordon.Command
	redactor          *redact.Redactor
	input             input

	// ceiling, if not nil, applies besides the policy's.
	ceiling  *cordon.Grant
	standing cordon.Grant
	scratch  *statedir.Scratch
	kept     bool
	view     *preview.View
	// approver is whoever last said yes.
	approver string
	// declined is set once a person has said no, or nothing, during the run.
	declined bool

	// For a script, these are set as it passes the gates.
	script *grantedScript
	plan   *plan
	// held lets go of what the attempt holds.
	held []func()
}

func (j *job) release() {
	for _, drop := range slices.Backward(j.held) {
		drop()
	}
}

func (r *Runner) newJob(cmd cordon.Command, policy cordon.Policy) *job {
	if policy.Workspace != "" {
		policy.Workspace = access.Workspace(policy)
	}
	if !slices.Contains(policy.Files.Seal, r.trail().Dir()) {
		policy.Files.Seal = slices.Concat(policy.Files.Seal, []string{r.trail().Dir()})
	}
	// Shell text is for the backend's shell, and only this host can have cmd.exe.
	if _, foreign := r.Backend.(cordon.Foreign); foreign && runtime.GOOS == "windows" && len(cmd.Args) > 0 {
		if text := cmd.Args[len(cmd.Args)-1]; slices.Equal(cmd.Args, cordon.Shell(text).Args) {
			cmd.Args = []string{"bash", "-c", text}
		}
	}
	j := &job{id: trail.NewID(), streams: cmd, terms: terms{
		Args: cmd.Args, Dir: paths.Canonical(paths.Expand(cmd.Dir, paths.Home(), policy.Workspace)), Policy: policy,
		Env: environ.Build(os.Environ(), policy.Env, cmd.Env), Added: cmd.Env,
	}}
	j.redactor = redact.New(j.Args, os.Environ(), j.Env)
	return j
}

// takeCaller gives the job the ID that a server has promised, if it has.
func (j *job) takeCaller(ctx context.Context) {
	id, by := trail.TakeCaller(ctx)
	j.id, j.by = cmp.Or(id, j.id), by
}

func (j *job) command() cordon.Command {
	cmd := j.streams
	j.input.also, cmd.InputCopy = cmd.InputCopy, &j.input
	// What an approval or a skill's grant gives must not stay behind for other runs to use, and a preview ends with its command.
	cmd.ID, cmd.Linger, cmd.Started = j.id, j.Policy.Sandbox != "" && j.Granted.Empty() && j.Script == nil && !j.Preview, nil
	return j.planned(cmd)
}

func (j *job) planned(cmd cordon.Command) cordon.Command {
	if cmd.Args, cmd.Dir, cmd.Env = j.Args, j.Dir, j.Env; j.plan != nil {
		return j.plan.command(cmd)
	}
	if j.Script != nil {
		cmd.Args = j.call()
	}
	return cmd
}

// call is a script's Args, less the place for JSON if there is none.
func (j *job) call() []string {
	if len(j.Args) >= callWords && j.Args[2] == "" {
		return slices.Delete(slices.Clone(j.Args), 2, callWords)
	}
	return j.Args
}

// folder is where the command works.
func (j *job) folder() string {
	if j.scratch != nil {
		return j.scratch.Workspace
	}
	return j.Policy.Workspace
}

// ungranted is the policy as it is enforced, less all that approvals add.
func (j *job) ungranted() cordon.Policy {
	policy := j.Policy
	if j.script != nil {
		policy = j.script.grant.Asks.shape(policy, j.Script.Limits)
	}
	if j.plan != nil {
		policy.Files.Copies = slices.Concat(policy.Files.Copies, j.plan.copies)
	}
	if j.scratch != nil {
		return access.Move(policy, j.scratch.Workspace)
	}
	return policy
}

func (j *job) enforced() cordon.Policy {
	return access.Widen(j.ungranted(), j.standing.Plus(j.Granted))
}

func (j *job) ceilings() []cordon.Grant {
	own := j.ungranted().Ceiling
	if j.ceiling == nil {
		return []cordon.Grant{own}
	}
	return []cordon.Grant{own, access.Move(cordon.Policy{Workspace: j.Policy.Workspace, Ceiling: *j.ceiling}, j.folder()).Ceiling}
}

func (j *job) rulesUnder(ceiling cordon.Grant) (*access.Rules, error) {
	policy := j.ungranted()
	policy.Ceiling = ceiling
	return access.Compile(policy, j.Env)
}

// admit checks a grant against every ceiling, whatever a backend has proposed,
// and names the rules that it lifts.
func (j *job) admit(grant cordon.Grant) (lifts map[string]cordon.Rule, err error) {
	for _, dir := range []string{j.folder(), j.Dir} {
		if paths.Canonical(dir) != dir {
			return nil, &cordon.Refusal{Gate: cordon.GatePolicy, Message: dir + " has become a link", Hint: "run the command again where you mean it to run"}
		}
	}
	var rules *access.Rules
	for _, ceiling := range j.ceilings() {
		if rules, err = j.rulesUnder(ceiling); err == nil {
			err = rules.Admit(grant)
		}
		if err != nil {
			return nil, err
		}
	}
	return rules.Lifted(grant), nil
}

// question returns what every request says of the job.
func (j *job) question(kind Kind, run string) Request {
	cmd := j.planned(cordon.Command{})
	request := Request{
		Kind: kind, Tool: j.tool(), Run: run, Args: cmd.Args, Dir: cmd.Dir, Workspace: j.Policy.Workspace, Sandbox: j.Policy.Sandbox, Stated: j.stated, Preview: j.Preview,
		Allowed: access.Opened(j.ungranted()).Plus(j.standing),
	}
	if j.plan != nil {
		request.Skill, request.Script, request.Input = j.Args[0], j.script.path, j.plan.input
	}
	request.Input = cmp.Or(request.Input, knownInput(j.streams.Stdin))
	for _, entry := range j.Added {
		if name, _, _ := strings.Cut(entry, "="); environ.SecretName(name) {
			entry = name
		}
		request.Env = append(request.Env, entry)
	}
	return request
}

// knownInput returns input that is all in memory, since for a shell that is the command.
func knownInput(stdin io.Reader) string {
	whole, known := stdin.(interface {
		io.ReaderAt
		Size() int64
	})
	if !known {
		return ""
	}
	shown := make([]byte, min(whole.Size(), maxArguments))
	n, _ := whole.ReadAt(shown, 0)
	if rest := whole.Size() - int64(n); rest > 0 {
		return fmt.Sprintf("(the last %d bytes are not shown) %s", rest, shown[:n])
	}
	return string(shown)
}

// Linux takes no longer argument or variable, and with the usual stack limit no more in all.
const (
	maxArgument  = 128<<10 - 1
	maxArguments = 2 << 20
)

// check is the gates of the arguments and the policy.
func (j *job) check() error {
	if err := checkWords(j.Args, j.Added); err != nil {
		return err
	}
	return access.Validate(j.Policy)
}

func checkWords(args, env []string) error {
	total := 0
	for i, text := range slices.Concat(args, env) {
		switch total += len(text) + 1; {
		case strings.ContainsRune(text, 0):
			return badArgument("pass binary data on standard input", "an argument or variable holds a NUL byte")
		case len(text) > maxArgument || total > maxArguments:
			return badArgument("keep each argument under 128 KiB and all under 2 MiB, and pass the rest in a file", "the command is too long")
		case i >= len(args) && (text == "" || text[0] == '='):
			return badArgument("write NAME or NAME=VALUE", "a variable has no name")
		}
	}
	if len(args) == 0 || args[0] == "" {
		return badArgument("name a program, or give shell text", "there is no program to run")
	}
	return nil
}
