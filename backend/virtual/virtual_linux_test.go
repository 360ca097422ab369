package virtual_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/backendtest"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/pythontest"
)

var _ cordon.Foreign = (*virtual.Backend)(nil)

// Both limits hold only in part, and have tests of their own. So has Reuse.
func TestConformance(t *testing.T) {
	backendtest.Run(t, func(state string) cordon.Backend { return virtual.New(state, virtual.Options{}) },
		backendtest.HostFiles, backendtest.Hosts, backendtest.Programs, backendtest.Signals, backendtest.MemoryLimit, backendtest.ProcessLimit)
}

type rig struct {
	testing.TB
	*fixture.Home
	backend *virtual.Backend
	policy  cordon.Policy
}

// newRig bounds every run, so that a fault in a limit cannot take the machine with it.
func newRig(tb testing.TB, o virtual.Options) *rig {
	tb.Helper()
	home := fixture.New(tb)
	r := &rig{TB: tb, Home: home, policy: home.Policy()}
	r.policy.Limits = cordon.Limits{Memory: 256 << 20, Timeout: 5 * time.Minute}
	r.use(o)
	return r
}

func pythonRig(tb testing.TB) *rig {
	tb.Helper()
	r := newRig(tb, virtual.Options{Reuse: true})
	pythontest.SetUp(tb, r.State)
	return r
}

func (r *rig) use(o virtual.Options) {
	backend := virtual.New(r.State, o)
	r.backend = backend
	r.Cleanup(func() { fixture.Must(r, backend.Close()) })
}

func (r *rig) command(args ...string) cordon.Command { return cordon.Command{Args: args, Env: r.Env()} }

func (r *rig) try(ctx context.Context, cmd cordon.Command) (*cordon.Result, error) {
	return fixture.Try(ctx, r.backend, cmd, r.policy)
}

func (r *rig) run(cmd cordon.Command) *cordon.Result {
	r.Helper()
	result, err := r.try(r.Context(), cmd)
	fixture.Must(r, err)
	return result
}

func (r *rig) shell(script string) *cordon.Result {
	r.Helper()
	return r.run(r.command("bash", "-c", script))
}

func (r *rig) expect(ok bool, result *cordon.Result, want string) {
	r.Helper()
	if !ok {
		r.Errorf("want %.300s, got %.1500s", want, fixture.JSON(result))
	}
}

func (r *rig) prints(script, want string) {
	r.Helper()
	result := r.shell(script)
	r.expect(result.Status == cordon.StatusExited && result.ExitCode == 0 && !result.Restricted && result.Stdout == r.Expand(want),
		result, fmt.Sprintf("%q from %s", want, script))
}

func (r *rig) exceeds(script string, limit cordon.Limit) {
	r.Helper()
	result := r.shell(script)
	r.expect(result.Status == cordon.StatusLimitExceeded && result.Limit == limit, result, string(limit)+" to end "+script)
}

func (r *rig) refused(err error, gate cordon.Gate, words ...string) {
	r.Helper()
	refusal, ok := errors.AsType[*cordon.Refusal](err)
	for _, word := range words {
		ok = ok && strings.Contains(refusal.Error(), word)
	}
	if !ok || refusal.Gate != gate {
		r.Errorf("want a refusal at %s with %q, got %v", gate, words, err)
	}
}
