// Package eino runs the execute tool of Eino's filesystem middleware inside Cordon.
//
// It confines only that tool. The middleware's file tools use its Backend, which
// Cordon does not see.
package eino

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/cloudwego/eino/adk/filesystem"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/setup"
)

// A Shell is a [filesystem.Shell] and a [filesystem.StreamingShell]. It is safe for concurrent use.
//
// An error ends an Eino agent's run, so whatever the model can act on is a response: a
// non-zero exit, a time-out, a denial, and a refusal, which has the exit code 125.
// An error means a cancelled context or Cordon's own failure.
//
// RunInBackendGround needs [cordon.Policy.Sandbox], and is refused without it.
type Shell struct {
	runner *runner.Runner
	policy cordon.Policy
	// owned is what Open has loaded, for Close.
	owned *setup.Setup
}

var (
	_ filesystem.Shell          = (*Shell)(nil)
	_ filesystem.StreamingShell = (*Shell)(nil)
)

const (
	defaultTimeout   = 120 * time.Second
	defaultMaxOutput = 64 << 10
)

// Open returns a shell that follows the person's config, as the cordon command does. Unless
// that or options.Limits says otherwise, a command has 120 s, and 64 KiB of its output is kept.
// If there is an Approver, a blocked call waits for its answer. Close the shell.
func Open(ctx context.Context, options setup.Options) (*Shell, error) {
	options.Limits.Timeout = cmp.Or(options.Limits.Timeout, defaultTimeout)
	options.Limits.MaxOutput = cmp.Or(options.Limits.MaxOutput, defaultMaxOutput)
	loaded, err := setup.Load(ctx, options)
	if err != nil {
		return nil, err
	}
	loaded.Policy.Ask = options.Approver != nil
	shell := New(loaded.Runner, loaded.Policy)
	shell.owned = loaded
	return shell, nil
}

// Close releases what [Open] has made. It leaves the runner of a shell from [New] alone.
func (s *Shell) Close() error {
	if s.owned == nil {
		return nil
	}
	return s.owned.Close()
}

// New returns a shell whose commands run under just this policy: it reads no config, so take
// the runner and the policy from [setup.Load] if the person's should hold. Unless the policy
// says otherwise, a command has 120 s, and 64 KiB of its output is kept.
func New(r *runner.Runner, policy cordon.Policy) *Shell {
	policy.Limits.Timeout = cmp.Or(policy.Limits.Timeout, defaultTimeout)
	policy.Limits.MaxOutput = cmp.Or(policy.Limits.MaxOutput, defaultMaxOutput)
	return &Shell{runner: r, policy: policy}
}

// Execute runs a command, and returns both its streams in the order in which they were written.
func (s *Shell) Execute(ctx context.Context, request *filesystem.ExecuteRequest) (*filesystem.ExecuteResponse, error) {
	result, err := s.run(ctx, request, io.Discard)
	if result == nil {
		return refused(err)
	}
	if err != nil {
		return nil, err
	}
	return respond(result, result.Stdout, result.Truncated), nil
}

func (s *Shell) run(ctx context.Context, request *filesystem.ExecuteRequest, out io.Writer) (*cordon.Result, error) {
	request = cmp.Or(request, &filesystem.ExecuteRequest{})
	cmd := cordon.Shell(request.Command)
	cmd.Stdout, cmd.Stderr = out, out
	switch {
	case strings.TrimSpace(request.Command) == "":
		refusal := cordon.GateArguments.Refuse(`give shell text as "command"`, "there is no command")
		return nil, s.runner.Refuse(ctx, cmd, s.policy.Workspace, refusal)
	case request.RunInBackendGround && s.policy.Sandbox == "":
		refusal := cordon.GateArguments.Refuse("run it in the foreground, or have the host set Policy.Sandbox",
			"nothing runs in the background outside a lasting sandbox")
		return nil, s.runner.Refuse(ctx, cmd, s.policy.Workspace, refusal)
	case request.RunInBackendGround:
		// The text stays an argument, so a comment or a here-document in it cannot swallow the &.
		cmd.Args = append([]string{cmd.Args[0], "-c", `"$0" "$@" &`}, cmd.Args...)
	}
	return s.runner.Run(ctx, cmd, s.policy)
}

// refused makes a response of a refusal, and passes on any other error.
func refused(err error) (*filesystem.ExecuteResponse, error) {
	if _, ok := errors.AsType[*cordon.Refusal](err); !ok {
		return nil, err
	}
	// Eino takes a missing exit code for success. This is the cordon command's for a refusal.
	return &filesystem.ExecuteResponse{Output: runner.ModelText{}.Render(nil, err), ExitCode: new(125)}, nil
}

// respond adds to the output what Eino has no field for.
func respond(result *cordon.Result, output string, truncated bool) *filesystem.ExecuteResponse {
	// The middleware words the exit code and an empty output itself.
	rest := *result
	rest.ExitCode = 0
	notes := valid(strings.Join(runner.ModelText{}.Notes(&rest), "\n"))
	endsMidLine := result.Stdout != "" && !strings.HasSuffix(result.Stdout, "\n")
	if notes != "" && endsMidLine {
		notes = "\n" + notes
	}
	return &filesystem.ExecuteResponse{Output: valid(output) + notes, ExitCode: &result.ExitCode, Truncated: truncated}
}

// valid is for models' APIs, which take only UTF-8.
func valid(text string) string { return strings.ToValidUTF8(text, "\ufffd") }
