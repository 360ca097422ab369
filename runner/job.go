package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A job is one attempt at a command.
type job struct {
	terms
	steps

	id, by            string
	elevates, replays string
	stated            string // the caller's reason for an elevation
	streams           cordon.Command
	redactor          *redact.Redactor
	input             input

	// ceiling, if not nil, applies besides the policy's.
	ceiling  *cordon.Grant
	standing cordon.Grant
	// movedTo, if not empty, is a directory that a step has put in the workspace's place.
	movedTo string
	// approver is whoever last said yes.
	approver string
	// declined is set once a person has said no, or nothing, during the run.
	declined bool
	// keeps is [Elevation.Keep].
	keeps bool

	cleanups []func()
}

// onRelease has cleanup called when the attempt ends, the last one first.
func (j *job) onRelease(cleanup func()) { j.cleanups = append(j.cleanups, cleanup) }

func (j *job) release() {
	for _, cleanup := range slices.Backward(j.cleanups) {
		cleanup()
	}
}

func (r *Runner) newJob(cmd cordon.Command, policy cordon.Policy) *job {
	policy.Host = cmp.Or(policy.Host, r.Host) // the gates refuse any but the runner's
	caller := account.Of(r.Host)
	if policy.Workspace != "" {
		policy.Workspace = access.Workspace(policy)
	}
	if !slices.Contains(policy.Files.Seal, r.trail().Dir()) {
		policy.Files.Seal = slices.Concat(policy.Files.Seal, []string{r.trail().Dir()})
	}
	cmd.Args = r.argsForBackend(cmd.Args)
	j := &job{id: trail.NewID(), streams: cmd}
	j.terms = terms{
		Args:    cmd.Args,
		Dir:     paths.Canonical(paths.Expand(cmd.Dir, caller.Home(), policy.Workspace)),
		Env:     environ.Build(caller.Environ(), policy.Env, cmd.Env),
		Added:   cmd.Env,
		Exports: cmd.Exports,
		Policy:  policy,
	}
	j.redactor = redact.New(j.Args, caller.Environ(), j.Env, j.Exports)
	return j
}

// takeCaller gives the job the ID that a server has promised, if it has.
func (j *job) takeCaller(ctx context.Context) {
	id, by := trail.TakeCaller(ctx)
	j.id, j.by = cmp.Or(id, j.id), by
}

// command is what the backend gets.
func (j *job) command() cordon.Command {
	cmd := j.streams
	j.input.also = cmd.InputCopy
	cmd.InputCopy = &j.input
	cmd.ID = j.id
	cmd.Linger = false
	cmd.Started = nil
	return j.planned(cmd)
}

// planned fills in what would run, as far as the gates have worked that out.
func (j *job) planned(cmd cordon.Command) cordon.Command {
	cmd.Args, cmd.Dir, cmd.Env = j.Args, j.Dir, j.Env
	j.editCommand(&cmd)
	return cmd
}

// account is whom the command runs for.
func (j *job) account() account.Account { return account.Of(j.Policy.Host) }

// folder is where the command works.
func (j *job) folder() string { return cmp.Or(j.movedTo, j.Policy.Workspace) }

// ungranted is the policy as it is enforced, less all that approvals add.
func (j *job) ungranted() cordon.Policy {
	policy := j.Policy
	j.editPolicy(&policy)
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
	given := cordon.Policy{Workspace: j.Policy.Workspace, Host: j.Policy.Host, Ceiling: *j.ceiling}
	return []cordon.Grant{own, access.Move(given, j.folder()).Ceiling}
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
			return nil, cordon.GatePolicy.Refuse("run the command again where you mean it to run", "%s has become a link", dir)
		}
	}
	var rules *access.Rules
	for _, ceiling := range j.ceilings() {
		rules, err = j.rulesUnder(ceiling)
		if err != nil {
			return nil, err
		}
		if err := rules.Admit(grant); err != nil {
			return nil, err
		}
	}
	return rules.Lifted(grant), nil
}

// question returns what every request says of the job.
func (j *job) question(kind Kind, run string) Request {
	cmd := j.planned(cordon.Command{})
	request := Request{
		Kind:      kind,
		Tool:      j.tool(),
		Run:       run,
		Args:      cmd.Args,
		Dir:       cmd.Dir,
		Workspace: j.Policy.Workspace,
		Stated:    j.stated,
		Allowed:   access.Opened(j.ungranted()).Plus(j.standing),
	}
	network := j.ungranted().Network
	request.Allowed.Requests = slices.Concat(network.Requests, request.Allowed.Requests)
	for _, secret := range network.Secrets {
		request.Allowed.Hosts = slices.Concat(request.Allowed.Hosts, secret.Hosts)
		request.Env = append(request.Env, secret.Name)
	}
	j.editQuestion(&request)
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
