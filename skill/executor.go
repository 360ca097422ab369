package skill

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// An Executor is a function that stands in as a runner's backend, for a test or
// for a sandbox of your own. It is called once a script has passed every gate,
// with paths into the skill's private copy. ctx ends at the policy's time-out.
//
// Cordon confines nothing that the function does, and results say so unless it
// fills in [cordon.Result.Enforcement].
type Executor func(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (*cordon.Result, error)

// Prepare makes an Executor a [cordon.Backend]. It refuses what is no skill's script.
func (e Executor) Prepare(_ context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	dir := environ.Get(cmd.Env, "CORDON_SKILL_DIR")
	if !slices.ContainsFunc(policy.Files.Copies, func(c cordon.Copy) bool { return c.Path == dir }) {
		return nil, cordon.GatePolicy.Refuse("give the runner a backend for commands",
			"an executor function runs only skills' scripts")
	}
	onHost := func(path string) string {
		for _, c := range policy.Files.Copies {
			if paths.Within(path, c.Path) {
				return c.Source + path[len(c.Path):]
			}
		}
		return path
	}
	cmd.Args, cmd.Env, cmd.Dir = slices.Clone(cmd.Args), slices.Clone(cmd.Env), onHost(cmd.Dir)
	// Only the script's own path, which comes before its arguments.
	if i := slices.IndexFunc(cmd.Args, func(arg string) bool { return strings.HasPrefix(arg, dir+"/") }); i >= 0 {
		cmd.Args[i] = onHost(cmd.Args[i])
	}
	for i, entry := range cmd.Env {
		if name, value, _ := strings.Cut(entry, "="); name == "CORDON_SKILL_DIR" || name == "UV_CACHE_DIR" {
			cmd.Env[i] = name + "=" + onHost(value)
		}
	}
	return call{e, cmd, policy}, nil
}

type call struct {
	executor Executor
	cmd      cordon.Command
	policy   cordon.Policy
}

func (call) Close() error { return nil }

func (c call) Run(ctx context.Context) (*cordon.Result, error) {
	limited, cancel := ctx, func() {}
	if timeout := c.policy.Limits.Timeout; timeout > 0 {
		limited, cancel = context.WithTimeout(ctx, timeout)
	}
	defer cancel()
	if c.cmd.Stdin != nil && c.cmd.InputCopy != nil {
		c.cmd.Stdin = io.TeeReader(c.cmd.Stdin, c.cmd.InputCopy)
	}
	began := time.Now()
	given, err := c.executor(limited, c.cmd, c.policy)
	var result cordon.Result
	if given != nil {
		result = *given
	}
	switch {
	case ctx.Err() != nil:
		result.Status, err = cordon.StatusCanceled, ctx.Err()
	case limited.Err() != nil:
		result.Status, result.ExitCode, err = cordon.StatusTimedOut, 124, nil
	case given == nil:
		return nil, cmp.Or(err, errors.New("the executor gave no result"))
	}
	if result.Enforcement.Backend == "" {
		result.Enforcement = cordon.Enforcement{
			Backend: "function",
			Tier:    cordon.TierNone,
			Missing: []cordon.Guarantee{cordon.GuaranteeBoundary, cordon.GuaranteeDenials, cordon.GuaranteeChanged},
		}
	}
	result.Status, result.Restricted = cmp.Or(result.Status, cordon.StatusExited), len(result.Denials) > 0
	result.Denials, result.Changed = append([]cordon.Denial{}, result.Denials...), append([]string{}, result.Changed...)
	result.Usage.WallMS = cmp.Or(result.Usage.WallMS, time.Since(began).Milliseconds())
	return &result, err
}
