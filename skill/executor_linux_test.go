package skill

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
)

// granted returns a runner on a function, with a grant for the skill x.
func granted(t *testing.T, f Executor) (*fixture.Home, *Set, *runner.Runner) {
	t.Helper()
	home := fixture.New(t)
	t.Setenv("PATH", "/usr/bin:/bin")
	write(home, "$OUT/x", "$OUT/y")
	home.Write("$OUT/x/scripts/run.sh", "the script")
	home.Write("$OUT/y/scripts/run.sh", "another")
	set, r := discover(t, Sources{Dirs: []string{home.Out}}), &runner.Runner{Backend: f, Store: open(t, home, ""), Scripts: runner.DefaultScripts()}
	c, err := set.Open(t.Context(), "x")
	fixture.Must(t, err)
	g, err := c.Review(t.Context(), r, "", home.Policy())
	fixture.Must(t, err)
	g.By = "ann"
	_, err = r.GrantSkill(t.Context(), g)
	fixture.Must(t, err)
	return home, set, r
}

func TestAFunctionStandsInBehindTheSameGates(t *testing.T) {
	var calls []cordon.Command
	home, set, r := granted(t, func(_ context.Context, cmd cordon.Command, _ cordon.Policy) (*cordon.Result, error) {
		calls = append(calls, cmd)
		script, err := os.ReadFile(cmd.Args[1])
		input, _ := io.ReadAll(cmd.Stdin)
		return &cordon.Result{Stdout: string(script) + string(input), ExitCode: 3}, err
	})
	cmd := cordon.Command{Args: []string{home.Out + "/x/data"}, Stdin: strings.NewReader(" and its input")}
	result, err := set.Run(t.Context(), r, runner.Script{Skill: "X", Path: "run.sh", In: runner.InScript}, cmd, home.Policy())
	if got := Render(result, err); got != "the script and its input\n[exit code 3]" {
		t.Fatalf("got %q", got)
	}
	if result.Status != cordon.StatusExited || !slices.Contains(result.Enforcement.Missing, "boundary") {
		t.Errorf("got %+v", result)
	}
	// Its paths lead into the private copy, and its arguments stay as they were.
	if kept := environ.Get(calls[0].Env, "CORDON_SKILL_DIR"); !strings.HasPrefix(kept, home.State) || calls[0].Dir != kept+"/scripts" ||
		!slices.Equal(calls[0].Args[1:], []string{kept + "/scripts/run.sh", cmd.Args[0]}) {
		t.Errorf("it got %q in %s", calls[0].Args, calls[0].Dir)
	}

	for _, c := range []struct {
		skill, path string
		enabled     bool
		gate        cordon.Gate
		words       string
	}{
		{"y", "run.sh", true, cordon.GateGrant, "no grant"},
		{"z", "run.sh", true, cordon.GateArguments, "the skills are x, y"},
		{"x", "rnu.sh", true, cordon.GateArguments, "scripts/run.sh"},
		{"z", "run.sh", false, cordon.GateEnabled, "turned off"},
	} {
		r.Scripts.Enabled = c.enabled
		_, err := set.Run(t.Context(), r, runner.Script{Skill: c.skill, Path: c.path}, cmd, home.Policy())
		runs, _ := (*trail.Trail)(r.Store).Runs(t.Context(), 1)
		if !refused(err, c.gate, c.words) || len(calls) != 1 || runs[0].Error == nil || runs[0].Error.Error() != err.Error() {
			t.Errorf("%+v: %d calls, %v, on record %v", c, len(calls), err, runs[0].Error)
		}
	}
	if _, err := r.Run(t.Context(), cordon.Shell("true"), home.Policy()); !refused(err, cordon.GatePolicy, "only skills' scripts") || len(calls) != 1 {
		t.Errorf("a command: %v", err)
	}
}

func TestHowAFunctionEnds(t *testing.T) {
	for want, end := range map[string]func(ctx context.Context, cancel func()) error{
		"[error] broken":                                    func(context.Context, func()) error { return errors.New("broken") },
		"[error] the executor gave no result":               func(context.Context, func()) error { return nil },
		"[no output]\n[canceled]\n[error] context canceled": func(_ context.Context, cancel func()) error { cancel(); return nil },
		"[no output]\n[timed out]\n[exit code 124]":         func(ctx context.Context, _ func()) error { <-ctx.Done(); return ctx.Err() },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		home, set, r := granted(t, func(ctx context.Context, _ cordon.Command, _ cordon.Policy) (*cordon.Result, error) {
			return nil, end(ctx, cancel)
		})
		script := runner.Script{Skill: "x", Path: "run.sh"}
		if strings.Contains(want, "timed out") {
			script.Limits.Timeout = time.Millisecond
		}
		if got := Render(set.Run(ctx, r, script, cordon.Command{}, home.Policy())); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		cancel()
	}
}

func TestASkillWithASlipInItsPolicyCanBeReadAndNotGranted(t *testing.T) {
	home, set, r := granted(t, nil)
	home.Write("$OUT/x/cordon.toml", "files.write = ['~/out']\nmdoe = 'read-only'")
	c, err := set.Open(t.Context(), "x")
	if err != nil || !c.Asks.Empty() || !strings.Contains(strings.Join(c.Warnings, ""), "cannot be granted") {
		t.Fatalf("got %+v, %v", c, err)
	}
	if _, err := c.Review(t.Context(), r, "", home.Policy()); !refused(err, cordon.GatePolicy, "mdoe") {
		t.Errorf("got %v", err)
	}
}
