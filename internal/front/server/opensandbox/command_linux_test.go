package opensandbox_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	sdk "github.com/alibaba/OpenSandbox/sdks/sandbox/go"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/servertest"
)

func TestAForegroundCommand(t *testing.T) {
	t.Setenv("SERVERS_OWN", "x")
	r, ctx := start(t, ""), t.Context()
	b := r.create(options{Env: map[string]string{"A": "a", "B": "old"}})

	done := b.run(request{Command: `echo $A$B$SERVERS_OWN; printf 'x\r\n\né'; sleep 0.05; printf y; echo e >&2; exit 3`, Envs: map[string]string{"B": "b"}})
	r.equal([]any{done.Text(), len(done.Stdout), stderrOf(done), done.ExitCode, b.status(done.ID).ExitCode}, []any{"ab\nx\r\n\néy", 4, "e\n", 3, 3})
	record, err := r.tenant().Recorded(ctx, done.ID)
	r.must(err)
	r.equal([]any{record.ExitCode, record.Policy.Sandbox}, []any{3, b.ID()})

	r.equal(b.run(request{Argv: []string{"echo", "$A *"}}).Text(), "$A *\n")
	b.sh("mkdir /tmp/t /workspace/w; touch /tmp/t/in-tmp w/in-workspace")
	for cwd, want := range map[string]string{"/tmp/t": "in-tmp\n", "~/t": "in-tmp\n", "/workspace/w": "in-workspace\n", "w": "in-workspace\n", "gone": ""} {
		done := b.run(request{Command: "ls", Cwd: cwd})
		r.equal([]any{done.Text(), done.Error == nil}, []any{want, want != ""})
	}
	// More than the service keeps for a follower.
	r.equal(len(b.sh("head -c 3000000 /dev/zero | tr '\\0' x | fold -w 999")), 3003003)

	done = b.run(request{Command: "sleep 600", Timeout: 50})
	r.equal([]any{done.ExitCode, stderrOf(done)}, []any{-1, "cordon: the command timed out\n"})

	r.must(errOf(b.RunCommandWithOpts(ctx, request{Command: "true", UID: new(int32(os.Geteuid()))}, nil)))
	r.refused(errOf(b.RunCommandWithOpts(ctx, request{Command: "true", UID: new(int32(4242))}, nil)), 501, "another uid")
	r.refused(errOf(b.RunCommand(ctx, "", nil)), 400, "either command or argv")
	r.refused(errOf(b.RunCommand(ctx, "echo \x00", nil)), 400, "NUL")
}

func TestOutputComesWhileACommandRuns(t *testing.T) {
	r, ctx := start(t, ""), t.Context()
	b, id := r.create(options{}), ""
	handlers := &sdk.ExecutionHandlers{
		OnInit:   func(init sdk.ExecutionInit) error { id = init.ID; return nil },
		OnStdout: func(sdk.OutputMessage) error { return b.execd.InterruptCommand(ctx, id) },
	}
	done, err := b.RunCommand(ctx, "echo up; sleep 600", handlers)
	r.must(err)
	r.equal(done.Error.Traceback, []string{"cordon: the command was interrupted"})

	// A client that hangs up ends it too.
	handlers.OnStdout = func(sdk.OutputMessage) error { return os.ErrClosed }
	_, err = b.RunCommand(ctx, "echo up; sleep 600", handlers)
	r.equal(errors.Is(err, os.ErrClosed), true)
	r.contains(b.awaitEnd(id).Error, "interrupted")

	left := b.run(request{Command: "sleep 600 & echo $! >pid"})
	b.sh("kill -0 $(cat pid)")
	r.must(b.execd.InterruptCommand(ctx, left.ID))
	b.sh("! kill -0 $(cat pid)")
	r.refused(b.execd.InterruptCommand(ctx, "other"), 404, "no command")
}

func TestABackgroundCommand(t *testing.T) {
	// With one turn, which it must not keep.
	r := start(t, "", func(s *servertest.Settings) { s.Service.Limits.Runs = 1 })
	b := r.create(options{})
	b.sh("mkfifo /tmp/go")
	id := b.run(request{Command: "echo one; read </tmp/go; echo two >&2; exit 2", Background: true}).ID
	fixture.Await(t, "its output", func() bool { return b.logs(id, 0).Output == "one\n" })
	cursor := b.logs(id, 0).Cursor
	r.equal([]any{b.status(id).Running, b.status(id).ExitCode, b.logs(id, cursor).Output}, []any{true, nil, ""})
	b.sh("echo >/tmp/go")
	status := b.awaitEnd(id)
	r.equal([]any{status.ExitCode, status.Error, status.FinishedAt != nil, b.logs(id, cursor).Output}, []any{2, "exit status 2", true, "two\n"})

	id = b.run(request{Command: "head -c 5000000 /dev/zero; echo end", Background: true}).ID
	b.awaitEnd(id)
	logs := b.logs(id, 0)
	r.equal([]any{logs.Cursor, len(logs.Output) < 3<<20, strings.HasSuffix(logs.Output, "end\n")}, []any{5000004, true, true})
	r.contains(logs.Output[:100], "no longer kept")
}

func TestADenialIsSeen(t *testing.T) {
	r := start(t, "")
	b := r.create(options{})
	r.equal(stderrOf(b.run(request{Command: "echo x >/workspace/plain"})), "")
	const denial = "/.envrc (protected)"
	done := b.run(request{Command: "echo x 2>/dev/null >/workspace/.envrc; true"})
	r.equal(done.ExitCode, 0)
	r.contains(stderrOf(done), denial)
	r.contains(strings.Join(b.run(request{Command: "echo x >.envrc", Cwd: "/workspace"}).Error.Traceback, "\n"), denial)
	id := b.run(request{Command: "echo x >.envrc", Background: true}).ID
	r.contains(b.awaitEnd(id).Error, denial)
	r.contains(b.logs(id, 0).Output, denial)
	r.equal(b.sh("ls -A"), "plain\n")
}
