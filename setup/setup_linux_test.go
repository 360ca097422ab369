package setup

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/cli"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

const userFile = "$HOME/.config/cordon/config.toml"

func load(t *testing.T, options Options) *Setup {
	t.Helper()
	s, err := Load(t.Context(), options)
	fixture.Must(t, err)
	t.Cleanup(func() { fixture.Must(t, s.Close()) })
	return s
}

func (s *Setup) sh(t *testing.T, text string) *cordon.Result {
	t.Helper()
	result, err := s.Runner.Run(t.Context(), cordon.Shell(text), s.Policy)
	fixture.Must(t, err)
	return result
}

// command runs the cordon command in this process, and returns what it printed.
func command(t *testing.T, home *fixture.Home, args ...string) []byte {
	t.Helper()
	out, err := os.Create(home.Dir + "/printed")
	fixture.Must(t, err)
	defer out.Close()
	stdout := os.Stdout
	os.Stdout = out
	status := cli.Main(args)
	os.Stdout = stdout
	printed, err := os.ReadFile(out.Name())
	if err != nil || status != 0 {
		t.Fatalf("cordon %q: %d, %v, %s", args, status, err, printed)
	}
	return printed
}

func TestWhatThePersonHidesIsHidden(t *testing.T) {
	home := fixture.New(t)
	t.Chdir(home.Workspace)
	if result := load(t, Options{}).sh(t, "cat ~/out/old.txt"); result.Stdout != "old\n" {
		t.Fatalf("with no config: %s", fixture.JSON(result))
	}
	home.Write(userFile, "[files]\nhide = ['~/out']")
	result := load(t, Options{}).sh(t, "cat ~/out/old.txt")
	if result.Stdout != "" || len(result.Denials) != 1 || result.Denials[0].Rule != cordon.RuleHidden {
		t.Errorf("got %s", fixture.JSON(result))
	}
	if listed := command(t, home, "runs"); !strings.Contains(string(listed), result.ID) {
		t.Errorf("the command line lists %s", listed)
	}
}

func TestAWorkspaceFileOpensNothingUntilItIsTrusted(t *testing.T) {
	home := fixture.New(t)
	const content = "[files]\nwrite = ['~/out']"
	home.Write("$WS/cordon.toml", content)
	s := load(t, Options{Workspace: home.Workspace})
	want := Rule{"files.write", "~/out", home.Workspace + "/cordon.toml:2"}
	if result := s.sh(t, "touch ~/out/f"); result.ExitCode == 0 || len(s.Untrusted) != 1 || s.Untrusted[0] != want {
		t.Fatalf("untrusted: %+v and %s", s.Untrusted, fixture.JSON(result))
	}
	fixture.Must(t, (*trail.Trail)(s.Runner.Store).Trust(t.Context(), home.Workspace+"/cordon.toml", []byte(content)))
	s = load(t, Options{Workspace: home.Workspace})
	if result := s.sh(t, "touch ~/out/f"); result.ExitCode != 0 || len(s.Untrusted) != 0 {
		t.Errorf("trusted: %+v and %s", s.Untrusted, fixture.JSON(result))
	}
}

func TestThePolicyIsThatOfTheCommandLine(t *testing.T) {
	home := fixture.New(t)
	t.Chdir(home.Workspace)
	home.Write(userFile, "[files]\nhide = ['~/out']\n[limits]\ntimeout = '1h'")
	home.Write("$HOME/more.toml", "[network]\nhosts = ['example.test']")
	home.Write("$WS/cordon.toml", "mode = 'read-only'\n[env]\npass = ['A']")
	var want cordon.Policy
	fixture.Must(t, json.Unmarshal(command(t, home, "policy", "--json", "--policy", home.Dir+"/more.toml"), &want))
	got := load(t, Options{PolicyFile: home.Dir + "/more.toml"}).Policy
	got.Files.Seal = append(got.Files.Seal, store.DefaultDir()) // as the runner does
	if fixture.JSON(got) != fixture.JSON(want) || got.Mode != cordon.ModeReadOnly || len(got.Network.Hosts) != 1 {
		t.Errorf("got %s\nwant %s", fixture.JSON(got), fixture.JSON(want))
	}
}

func TestTheRunnerHasThePersonsSettings(t *testing.T) {
	home := fixture.New(t)
	home.Write(userFile, "[tools]\nrun_command = 'ask'\n[audit]\noutput_per_stream = 0\n[limits]\ntimeout = '1h'")
	home.Write("$WS/cordon.toml", "[limits]\nmax_total_output = '1GiB'")
	asked := 0
	s := load(t, Options{
		Workspace: home.Workspace,
		Limits:    cordon.Limits{Timeout: time.Minute, MaxOutput: 999, MaxTotalOutput: 5000},
		Approver: runner.ApproverFunc(func(context.Context, runner.Request) (runner.Answer, error) {
			asked++
			return runner.Answer{Approved: true}, nil
		}),
	})
	result := s.sh(t, "cat a.txt")
	stored, err := s.Runner.Store.Run(t.Context(), result.ID)
	if err != nil || asked != 1 || result.Stdout != "a\n" || stored.Result.Stdout != "" {
		t.Errorf("asked %d times, stored %s, %v", asked, fixture.JSON(stored), err)
	}
	limits := s.Policy.Limits
	if limits.MaxTotalOutput != 5000 {
		t.Errorf("a file that is not trusted raised a limit to %d", limits.MaxTotalOutput)
	}
	if limits.Timeout != time.Hour || limits.MaxOutput != 999 || limits.MaxProcs != 4096 {
		t.Errorf("got %+v", limits)
	}
}

type otherBackend struct {
	cordon.Backend
	closed bool
}

func (b *otherBackend) Close() error {
	b.closed = true
	return nil
}

func TestAnotherBackendIsRefusedOrMadeByTheCaller(t *testing.T) {
	home := fixture.New(t)
	home.Write(userFile, "backend = 'virtual'\n[virtual]\npreset = 'strict'")
	options := Options{Workspace: home.Workspace}
	_, err := Load(t.Context(), options)
	if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || !strings.Contains(refusal.Message, "virtual") {
		t.Fatalf("got %v", err)
	}
	other := &otherBackend{}
	options.NewBackend = func(stateDir string, settings Backends) (cordon.Backend, error) {
		if stateDir != store.DefaultDir() || settings.Name != "virtual" || settings.Virtual.Preset != "strict" {
			t.Errorf("got %s and %+v", stateDir, settings)
		}
		return other, nil
	}
	s, err := Load(t.Context(), options)
	fixture.Must(t, err)
	fixture.Must(t, s.Close())
	if s.Runner.Backend != other || !other.closed {
		t.Errorf("got %T, closed %v", s.Runner.Backend, other.closed)
	}
}

func TestAWrongConfigIsRefused(t *testing.T) {
	home := fixture.New(t)
	home.Write(userFile, "[files]\nhid = ['~/out']")
	_, err := Load(t.Context(), Options{Workspace: home.Workspace})
	if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || !strings.Contains(refusal.Message, "config.toml:2") {
		t.Errorf("got %v", err)
	}
}
