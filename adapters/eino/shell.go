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
}

var (
	_ filesystem.Shell          = (*Shell)(nil)
	_ filesystem.StreamingShell = (*Shell)(nil)
)

// New returns a shell whose commands run under policy. Unless the policy says
// otherwise, a command has 120 s, and 64 KiB of its output is kept.
func New(r *runner.Runner, policy cordon.Policy) *Shell {
	policy.Limits.Timeout = cmp.Or(policy.Limits.Timeout, 120*time.Second)
	policy.Limits.MaxOutput = cmp.Or(policy.Limits.MaxOutput, 64<<10)
	return &Shell{r, policy}
}

// Execute runs a command, and returns both its streams in the order in which they were written.
func (s *Shell) Execute(ctx context.Context, request *filesystem.ExecuteRequest) (*filesystem.ExecuteResponse, error) {
	result, err := s.run(ctx, request, io.Discard)
	if result == nil {
		return refused(err)
	} else if err != nil {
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
		return nil, s.runner.Refuse(ctx, cmd, s.policy.Workspace, &cordon.Refusal{
			Gate: cordon.GateArguments, Message: "there is no command", Hint: `give shell text as "command"`,
		})
	case request.RunInBackendGround && s.policy.Sandbox == "":
		return nil, s.runner.Refuse(ctx, cmd, s.policy.Workspace, &cordon.Refusal{
			Gate: cordon.GateArguments, Message: "nothing runs in the background outside a lasting sandbox",
			Hint: "run it in the foreground, or have the host set Policy.Sandbox",
		})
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
