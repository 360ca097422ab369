package eino

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cloudwego/eino/adk"
	files "github.com/cloudwego/eino/adk/filesystem"
	"github.com/cloudwego/eino/adk/middlewares/filesystem"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
)

// A fakeModel calls execute once, and keeps what it is told.
type fakeModel struct{ command, told string }

func (m *fakeModel) Generate(_ context.Context, messages []*schema.Message, _ ...model.Option) (*schema.Message, error) {
	if last := messages[len(messages)-1]; last.Role == schema.Tool {
		m.told = last.Content
		return schema.AssistantMessage("done", nil), nil
	}
	call := schema.FunctionCall{Name: "execute", Arguments: fixture.JSON(map[string]string{"command": m.command})}
	return schema.AssistantMessage("", []schema.ToolCall{{ID: "1", Function: call}}), nil
}

func (m *fakeModel) Stream(ctx context.Context, messages []*schema.Message, _ ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	reply, err := m.Generate(ctx, messages)
	return schema.StreamReaderFromArray([]*schema.Message{reply}), err
}

// told runs Eino's own agent and middleware, and returns what the model is told of a command.
func told(ctx context.Context, shell *Shell, streaming bool, command string) (string, error) {
	config := &filesystem.MiddlewareConfig{Shell: shell}
	if streaming {
		config = &filesystem.MiddlewareConfig{StreamingShell: shell}
	}
	config.Backend = files.NewInMemoryBackend() // the middleware insists on one
	middleware, err := filesystem.New(ctx, config)
	if err != nil {
		return "", err
	}
	m := &fakeModel{command: command}
	agent, err := adk.NewChatModelAgent(ctx, &adk.ChatModelAgentConfig{Name: "test", Model: m, Handlers: []adk.ChatModelAgentMiddleware{middleware}})
	if err != nil {
		return "", err
	}
	events := adk.NewRunner(ctx, adk.RunnerConfig{Agent: agent, EnableStreaming: streaming}).Query(ctx, "a task")
	for event, more := events.Next(); more; event, more = events.Next() {
		err = errors.Join(err, event.Err)
	}
	return m.told, err
}

func bothWays(t *testing.T, test func(t *testing.T, streaming bool)) {
	t.Helper()
	t.Run("Shell", func(t *testing.T) { test(t, false) })
	t.Run("StreamingShell", func(t *testing.T) { test(t, true) })
}

func TestWhatTheModelIsTold(t *testing.T) {
	approving := func(yes bool) func(*Shell) {
		return func(s *Shell) {
			s.policy.Ask = true
			s.runner.Approver = runner.ApproverFunc(func(context.Context, runner.Request) (runner.Answer, error) {
				return runner.Answer{Approved: yes, By: "test"}, nil
			})
		}
	}
	for _, c := range []struct {
		name, command string
		set           func(*Shell)
		want          string // * is any text
		files         string // in the workspace and outside it, afterwards
	}{
		{name: "both streams", command: "cat a.txt; echo b >&2; echo c", want: "a\nb\nc\n"},
		{name: "no output", command: "touch f", want: "[Command executed successfully with no output]", files: "ws/f\n"},
		{name: "exit code", command: "printf no; exit 3", want: "no\n[Command failed with exit code 3]"},
		{name: "not UTF-8", command: `printf 'a\377b'`, want: "a\ufffdb"},
		{name: "signal", command: "printf a; kill -KILL $$", want: "a\n[ended by SIGKILL]\n[Command failed with exit code 137]"},
		{name: "time-out", command: "sleep 600", set: func(s *Shell) { s.policy.Limits.Timeout = 100 * time.Millisecond },
			want: "[timed out]\n[Command failed with exit code 124]"},
		{name: "truncation", command: "seq 100000", want: "1\n2\n* bytes left out ...]\n*\n100000\n\n[Output was truncated due to size limits]"},
		{name: "denial", command: "touch ~/out/f 2>/dev/null; true",
			want: "[blocked] write $OUT/f (outside-workspace)\n[to allow it once, a person can run: cordon elevate *]"},
		{name: "allowed", command: "touch ~/out/f && echo ok", set: func(s *Shell) { s.policy.Files.Write = []string{"~/out"} }, want: "ok\n", files: "out/f\n"},
		{name: "approved", command: "touch ~/out/f && echo ok", set: approving(true), want: "ok\n", files: "out/f\n"},
		{name: "not approved", command: "touch ~/out/f && echo ok", set: approving(false), want: "touch: *\n[blocked] write $OUT/f *exit code 1]"},
		{name: "refusal", command: "touch f", set: func(s *Shell) {
			s.runner.Levels = map[runner.Tool]runner.Level{runner.ToolRunCommand: runner.LevelBlocked}
		},
			want: "[refused at the enabled gate] *\n[Command failed with exit code 125]"},
		{name: "bad limit", command: "touch f", set: func(s *Shell) { s.policy.Limits.MaxOutput = -1 }, want: "[refused at the policy gate] *"},
		{name: "no command", want: "[refused at the arguments gate] there is no command *"},
	} {
		t.Run(c.name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, streaming bool) { //nolint:thelper // it is the test
				home, shell := newShell(t)
				if c.set != nil {
					c.set(shell)
				}
				got, err := told(t.Context(), shell, streaming, c.command)
				fixture.Must(t, err)
				if !matches(got, home.Expand(c.want)) || len(got) > 65<<10 {
					t.Errorf("got %d bytes, %.500q, want %q", len(got), got, c.want)
				}
				if made := home.Sh("cd; find ws out -name f"); made != c.files {
					t.Errorf("it made %q, want %q", made, c.files)
				}
			})
		})
	}
}

func TestCancellingTheAgentEndsTheTree(t *testing.T) {
	bothWays(t, func(t *testing.T, streaming bool) { //nolint:thelper // it is the test
		home, shell := newShell(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		failed := make(chan error, 1)
		go func() {
			_, err := told(ctx, shell, streaming, silentTree)
			failed <- err
		}()
		awaitTree(t, home, 2)
		cancel()
		if err := <-failed; err == nil || !strings.Contains(err.Error(), context.Canceled.Error()) {
			t.Errorf("got %v", err)
		}
		awaitTree(t, home, 0)
		awaitRecord(t, shell)
	})
}
