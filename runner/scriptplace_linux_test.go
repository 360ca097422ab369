package runner

import (
	"context"
	"errors"
	"os"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A pending call stays in its script until it is ended.
type pending struct {
	started, release chan struct{}
	done             chan error
	cancel           context.CancelFunc
}

// queued counts the calls that wait. A ticket on disk would not show that its turn was denied.
func queued() int {
	stacks := make([]byte, 1<<20)
	await := runtime.FuncForPC(reflect.ValueOf((*statedir.Ticket).Await).Pointer()).Name()
	return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), await+"(")
}

// begin returns once the call has started or waits for its turn.
func (s *rig) begin() *pending {
	s.Helper()
	ctx, cancel := context.WithCancel(s.Context())
	p := &pending{make(chan struct{}), make(chan struct{}), make(chan error, 1), cancel}
	r := *s.Runner
	r.Backend = &spy{onRun: func() {
		close(p.started)
		select {
		case <-p.release:
		case <-ctx.Done():
		}
	}}
	before := queued()
	go func() {
		_, err := r.RunScript(ctx, s.script, s.cmd, s.policy)
		p.done <- err
	}()
	fixture.Await(s, "a start or a wait", func() bool { return p.running() || queued() > before })
	return p
}

func (p *pending) running() bool {
	select {
	case <-p.started:
		return true
	default:
		return false
	}
}

func (p *pending) end() error {
	close(p.release)
	return <-p.done
}

func TestScriptsBeyondACapWaitTheirTurn(t *testing.T) {
	a := newRig(t)
	a.Scripts.PerTenant, a.Scripts.Total = 1, 2
	b, c := a.as("b"), a.as("c")
	b.grant(SkillGrant{})
	c.grant(SkillGrant{})
	first := a.begin()
	fixture.Await(t, "the first", first.running)
	// Another tenant passes one that waits only for its own.
	second, other := a.begin(), b.begin()
	fixture.Await(t, "another tenant", other.running)
	third := c.begin()
	if second.running() || third.running() {
		t.Fatal("a cap did not hold")
	}
	fixture.Must(t, first.end())
	fixture.Await(t, "the one that came next", second.running)
	if third.running() {
		t.Fatal("the total did not hold")
	}
	fixture.Must(t, other.end())
	fixture.Await(t, "the last", third.running)
	fixture.Must(t, errors.Join(second.end(), third.end()))
}

// waiting returns a call that runs and one that waits behind it.
func (s *rig) waiting() (first, second *pending) {
	s.Scripts.PerTenant = 1
	first = s.begin()
	fixture.Await(s, "the first", first.running)
	return first, s.begin()
}

func TestAGrantThatEndsDuringTheWaitStopsOnlyTheWaitingScript(t *testing.T) {
	for words, change := range map[string]func(*rig){
		"revoked": (*rig).revoke, "expired": (*rig).expire, "notes.txt": func(s *rig) { s.Write("$HOME/demo/notes.txt", "") },
	} {
		s := newRig(t)
		first, second := s.waiting()
		change(s)
		fixture.Must(t, first.end())
		if err := second.end(); gate(err) != cordon.GateGrant || !strings.Contains(err.Error(), words) || second.running() || s.last().Error == nil {
			t.Errorf("%s: %v", words, err)
		}
	}
}

func TestACallerCanLeaveTheQueue(t *testing.T) {
	s := newRig(t)
	signals := make(chan os.Signal, 1)
	s.cmd.Signals = signals
	first, canceled := s.waiting()
	canceled.cancel()
	if err := canceled.end(); !errors.Is(err, context.Canceled) || canceled.running() {
		t.Errorf("canceled: %v", err)
	}
	signaled := s.begin()
	signals <- os.Interrupt
	if err := signaled.end(); gate(err) != cordon.GateEnabled || signaled.running() {
		t.Errorf("signaled: %v", err)
	}
	fixture.Must(t, first.end())
	s.runs()
}

func TestTheBytesThatWereHashedAreTheBytesThatRun(t *testing.T) {
	s := newRig(t)
	edit := func() { s.Write("$HOME/demo/scripts/other.sh", "TRUE\n") }
	// The callback comes after the hash and before the copy.
	s.Scripts.EnvFrom = func(context.Context) []string { edit(); return nil }
	s.refused(cordon.GateGrant, "scripts/other.sh")

	s.Write("$HOME/demo/scripts/other.sh", "true\n")
	s.Scripts.EnvFrom, s.backend.onRun = nil, edit
	s.runs()
	shown := s.backend.policy.Files.Copies[0]
	if got := s.Sh("cat " + shown.Source + "/scripts/other.sh"); got != "true\n" || s.backend.cmd.Args[1] != shown.Path+"/scripts/run.sh" {
		t.Errorf("%q ran beside %q", s.backend.cmd.Args, got)
	}
}
