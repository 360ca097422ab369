package worker

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	wire "github.com/cordon-run/cordon/internal/worker/protocol"
)

const (
	before, after = false, true
	writer        = "echo b >a.txt; echo z >z.txt; echo done"
)

var wrongAnswers = []struct {
	name  string
	kind  cordon.FailureKind
	ran   bool
	spoil func(*relay)
}{
	{"other files", cordon.FailureMismatch, before, onReady(func(r *wire.Ready, _ *relay) { r.Digests.Files += "0" })},
	{"another policy", cordon.FailureMismatch, before, onReady(func(r *wire.Ready, _ *relay) { r.Digests.Policy += "0" })},
	{"another plan", cordon.FailureMismatch, before, onReady(func(r *wire.Ready, _ *relay) { r.Digests.Plan += "0" })},
	{"other bindings", cordon.FailureMismatch, before, onReady(func(r *wire.Ready, _ *relay) { r.Digests.Bindings += "0" })},
	{"no time-out", cordon.FailureMismatch, before, onReady(func(r *wire.Ready, _ *relay) { r.Limits.Timeout = 0 })},
	{"no place", cordon.FailureGarbled, before, onReady(func(r *wire.Ready, _ *relay) { r.Places = nil })},
	{"a crash", cordon.FailureLost, before, onReady(func(_ *wire.Ready, x *relay) { _ = x.to.Close() })},
	{"noise", cordon.FailureGarbled, before, onReady(func(_ *wire.Ready, x *relay) { _, _ = io.WriteString(x.to, "HTTP/1.1 400\r\n") })},
	{"a result out of turn", cordon.FailureGarbled, before, onReady(func(_ *wire.Ready, x *relay) { x.message = wire.Message{Outcome: &wire.Outcome{}} })},
	{"a wish for what was not offered", cordon.FailureGarbled, before, func(x *relay) {
		if x.message.Want != nil {
			x.message.Want.Sums = []string{digest(fixture.FakeKey)}
		}
	}},

	{"other files in the result", cordon.FailureMismatch, after, onOutcome(func(o *wire.Outcome, _ *relay) { o.Digests.Files += "0" })},
	{"another policy in the result", cordon.FailureMismatch, after, onOutcome(func(o *wire.Outcome, _ *relay) { o.Digests.Policy += "0" })},
	{"another plan in the result", cordon.FailureMismatch, after, onOutcome(func(o *wire.Outcome, _ *relay) { o.Digests.Plan += "0" })},
	{"other bindings in the result", cordon.FailureMismatch, after, onOutcome(func(o *wire.Outcome, _ *relay) { o.Digests.Bindings += "0" })},
	{"a crash for a result", cordon.FailureLost, after, onOutcome(func(_ *wire.Outcome, x *relay) { _ = x.to.Close() })},
	{"a result that is not JSON", cordon.FailureGarbled, after, onOutcome(func(_ *wire.Outcome, x *relay) {
		_ = wire.WriteFrame(x.to, wire.Frame{Kind: wire.KindMessage, Body: []byte(`{"outcome":`)})
	})},
	{"a refusal after the start", cordon.FailureGarbled, after, onOutcome(func(_ *wire.Outcome, x *relay) {
		x.message = wire.Message{Failed: &wire.Failed{Refusal: &cordon.Refusal{Gate: cordon.GatePolicy}}}
	})},
	{"an unknown status", cordon.FailureGarbled, after, onResult(func(r *cordon.Result) { r.Status = "fine" })},
	{"an exit with a signal", cordon.FailureGarbled, after, onResult(func(r *cordon.Result) { r.Signal = "SIGTERM" })},
	{"an impossible exit code", cordon.FailureGarbled, after, onResult(func(r *cordon.Result) { r.ExitCode = 256 })},
	{"a cancellation that nobody asked for", cordon.FailureGarbled, after, onResult(func(r *cordon.Result) { r.Status = cordon.StatusCanceled })},
	{"restricted with no denial", cordon.FailureGarbled, after, onResult(func(r *cordon.Result) { r.Restricted = true })},
	{"a list that is too long", cordon.FailureGarbled, after, onResult(func(r *cordon.Result) { r.Changed = make([]string, maxListed+1) })},
	{"a text that is too long", cordon.FailureGarbled, after, onResult(func(r *cordon.Result) { r.Changed = []string{strings.Repeat("x", maxText+1)} })},
	{"a grant that nobody gave", cordon.FailureGarbled, after, onResult(func(r *cordon.Result) { r.Granted = &cordon.Grant{Write: []string{"/"}} })},
	{"a proposal outside the workspace", cordon.FailureGarbled, after, proposes(cordon.Grant{Write: []string{"/etc"}})},
	{"a proposal above the ceiling", cordon.FailureGarbled, after, proposes(cordon.Grant{Hosts: []string{"b.test:1"}})},
	{"negative usage", cordon.FailureGarbled, after, onResult(func(r *cordon.Result) { r.Usage.CPUMS = -1 })},
	{"too much time", cordon.FailureOverLimit, after, onResult(func(r *cordon.Result) { r.Usage.WallMS = time.Hour.Milliseconds() })},
	{"too much memory", cordon.FailureOverLimit, after, onResult(func(r *cordon.Result) { r.Usage.MaxRSSBytes = 4 << 30 })},
	{"too much output", cordon.FailureOverLimit, after, flood(8)},

	{"a file with a wrong hash", cordon.FailureMismatch, after, onDownload(func(x *relay) { x.frame.Body[len(x.frame.Body)-1]++ })},
	{"a crash among the files", cordon.FailureLost, after, onDownload(func(x *relay) {
		_, _ = wire.WriteFrame(x.to, wire.Frame{Kind: wire.KindData, Stream: wire.Download, Body: x.frame.Body[:2]}), x.to.Close()
	})},
	{"a path that leads out", cordon.FailureGarbled, after, alsoChanged(0, emptyFile("../out/planted"))},
	{"a path through a link", cordon.FailureGarbled, after, alsoChanged(1, emptyFile("link/planted"))},
	{"the removal of what was not sent", cordon.FailureGarbled, after, alsoChanged(0, filetree.Entry{Path: "../out/old.txt"})},
	{"a protected name", cordon.FailureMismatch, after, alsoChanged(0, emptyFile(".mcp.json"))},
	{"the removal of a hidden file", cordon.FailureMismatch, after, alsoChanged(0, filetree.Entry{Path: ".env"})},
}

const listing = "find . $OUT | sort; cat a.txt"

func spoiled(t *testing.T, spoil func(*relay)) (r *rig, untouched func(ran bool)) {
	t.Helper()
	r = viaSocket(t)
	r.through(spoil)
	r.Sh("ln -s $OUT link; touch .env")
	r.policy.Files.Hide, r.policy.Ceiling.Hosts = []string{".env"}, []string{"a.test"}
	r.policy.Limits = cordon.Limits{Timeout: time.Minute, Grace: 10 * time.Millisecond, Memory: 256 << 20, MaxTotalOutput: 4096}
	was := r.Sh(listing)
	return r, func(ran bool) {
		t.Helper()
		r.stop()
		if runs := r.runs.started.Load(); ran && runs != 1 || !ran && runs != 0 {
			t.Errorf("it ran %d times", runs)
		}
		if now := r.Sh(listing); now != was {
			t.Errorf("files were applied:\n%s", now)
		}
	}
}

func TestAnHonestWorkerIsBelieved(t *testing.T) {
	r, _ := spoiled(t, proposes(cordon.Grant{Hosts: []string{"a.test:1"}}))
	result := r.run(r.shell(writer))
	r.expect(result.Stdout == "done\n" && result.Enforcement.Backend == "worker" && result.Elevation != nil && r.runs.started.Load() == 1, result, "one run")
	r.Sh("grep b a.txt; grep z z.txt")
}

func TestAWrongAnswerIsATypedFailure(t *testing.T) {
	for _, wrong := range wrongAnswers {
		t.Run(wrong.name, func(t *testing.T) {
			r, untouched := spoiled(t, wrong.spoil)
			r.fails(t.Context(), r.shell(writer), wrong.kind, wrong.ran)
			untouched(wrong.ran)
		})
	}
}

func TestEndlessOutputEnds(t *testing.T) {
	r, untouched := spoiled(t, flood(1<<30))
	// With no limit of the policy's, and a reader that takes nothing, it is the window that stops it.
	r.policy.Limits.MaxTotalOutput = 0
	cmd := r.shell(writer)
	cmd.Stdout = onOutput(func() { <-t.Context().Done() })
	r.fails(t.Context(), cmd, cordon.FailureGarbled, after)
	untouched(after)
}

func TestALateAnswerIsATypedFailure(t *testing.T) {
	const brief = 50 * time.Millisecond
	drop := func(which func(wire.Message) bool) func(*relay) {
		return func(x *relay) {
			if which(x.message) {
				x.frame.Kind = 0
			}
		}
	}
	t.Run("greeting", func(t *testing.T) {
		r, untouched := spoiled(t, drop(func(m wire.Message) bool { return m.Welcome != nil }))
		r.backend.waits.greeting = time.Second
		r.fails(t.Context(), r.shell(writer), cordon.FailureLate, before)
		untouched(before)
	})
	t.Run("ready", func(t *testing.T) {
		r, untouched := spoiled(t, drop(func(m wire.Message) bool { return m.Ready != nil }))
		r.backend.waits.files = brief
		r.fails(t.Context(), r.shell(writer), cordon.FailureLate, before)
		untouched(before)
	})
	t.Run("result after the time-out", func(t *testing.T) {
		r, untouched := spoiled(t, drop(func(m wire.Message) bool { return m.Outcome != nil || m.Changes != nil }))
		r.backend.waits.answer, r.policy.Limits.Timeout = brief, brief
		r.fails(t.Context(), r.shell(writer), cordon.FailureLate, after)
		fixture.Await(t, "the start", func() bool { return r.runs.started.Load() > 0 })
		untouched(after)
	})
	for name, which := range map[string]func(wire.Message) bool{
		"result after cancelling": func(m wire.Message) bool { return m.Outcome != nil || m.Changes != nil },
		"files after cancelling":  func(m wire.Message) bool { return m.Changes != nil },
	} {
		t.Run(name, func(t *testing.T) {
			r, untouched := spoiled(t, drop(which))
			r.backend.waits.answer = 500 * time.Millisecond
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			cmd := r.shell(writer)
			cmd.Stdout = onOutput(cancel)
			r.fails(ctx, cmd, cordon.FailureLate, after)
			untouched(after)
		})
	}
}
