package backendtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const (
	spin = "for /l %i in (1,0,2) do @rem"
	// stopped names the path, as cmd.exe's own message does not.
	stopped = ` || (echo open %OUT%/f: Access is denied. 1>&2 & exit 1)`
)

func (r *rig) cmd(text string) cordon.Command {
	return cordon.Command{Args: []string{"cmd.exe", "/d", "/c", text}, Env: r.Env()}
}

// writes checks whether cmd.exe can make a file.
func (r *rig) writes(path string, want bool) {
	r.Helper()
	path = r.Expand(path)
	result := r.run(r.cmd(`echo x>"` + strings.ReplaceAll(path, "/", `\`) + `"`))
	r.expect((os.Remove(path) == nil) == want, result, fmt.Sprintf("a file at %s to exist: %t", path, want))
}

// cmdTests stand in for the others where there is no [Bash].
var cmdTests = []test{
	{"input goes in, each stream comes out, and the status is a result", nil, func(r *rig) {
		var stdout bytes.Buffer
		cmd := r.cmd("set /p line=& set line& echo e>&2& exit 42")
		cmd.Stdin, cmd.Stdout = strings.NewReader("one\r\n"), &stdout
		result := r.run(cmd)
		r.expect(result.ExitCode == 42, result, "exit 42")
		r.expect(result.Stdout == "line=one\r\n" && result.Stderr == "e\r\n", result, "the same lines")
		r.expect(stdout.String() == result.Stdout, result, "the same lines in the writer")
	}},
	{"one writer for both streams keeps their order", needs(ExactStreams), func(r *rig) {
		var both bytes.Buffer
		cmd := r.cmd("echo 1& echo e>&2& echo 3")
		cmd.Stdout, cmd.Stderr = &both, &both
		result := r.run(cmd)
		r.expect(both.String() == "1\r\ne\r\n3\r\n", result, "lines in turn")
	}},
	{"input that is not read holds nothing up", nil, func(r *rig) {
		cmd := r.cmd("exit 0")
		cmd.Stdin = rand.NewChaCha8([32]byte{})
		result := r.run(cmd)
		r.expect(result.ExitCode == 0, result, "success")
	}},
	{"a batch file's arguments are not interpreted", nil, func(r *rig) {
		r.Write("$WS/sub dir/tool.cmd", "@echo %1 %2\r\n")
		result := r.run(cordon.Command{Args: []string{"./tool", "a&b", "c"}, Dir: r.Workspace + "/sub dir", Env: r.Env()})
		r.expect(result.Stdout == "\"a&b\" c\r\n", result, "the text unchanged")
	}},
	{"a program that cannot start exits as in a shell", nil, cannotStart},
	{"a policy that cannot be held is refused", nil, refusesNonsense},
	{"nothing starts before Run", nil, func(r *rig) {
		prepared, err := r.backend.Prepare(r.Context(), r.cmd("echo x>ran"), r.policy)
		fixture.Must(r, err)
		fixture.Must(r, prepared.Close())
		r.exists("$WS/ran", false)
		r.writes("$WS/ran", true)
	}},
	{"a time-out is a result", nil, func(r *rig) {
		r.policy.Limits.Timeout = time.Second
		result := r.run(r.cmd(spin))
		r.expect(result.Status == cordon.StatusTimedOut && result.ExitCode == 124, result, "a time-out")
	}},
	{"cancelling gives a result and an error", nil, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		cmd := r.cmd("echo up& " + spin)
		cmd.Stdout = onOutput(cancel)
		result, err := r.try(ctx, cmd)
		if !errors.Is(err, context.Canceled) || result == nil || result.Status != cordon.StatusCanceled {
			r.Fatalf("got %+v and %v", result, err)
		}
	}},
	{"the output limit is named", nil, func(r *rig) {
		r.policy.Limits = cordon.Limits{MaxTotalOutput: 4096, MaxOutput: 1024}
		result := r.run(r.cmd("for /l %i in (1,0,2) do @echo line"))
		r.expect(result.Limit == cordon.LimitOutput && result.Truncated && len(result.Stdout) <= 1024,
			result, "the output limit")
	}},
	{"the process limit is named", needs(ProcessLimit), func(r *rig) {
		r.policy.Limits = cordon.Limits{MaxProcs: 2, Timeout: time.Minute}
		result := r.run(r.cmd("cmd /d /c cmd /d /c cmd /d /c exit& " + spin))
		r.expect(result.Limit == cordon.LimitProcesses, result, "the process limit")
	}},
	{"the memory limit is named", needs(MemoryLimit), func(r *rig) {
		r.Write("$WS/big", strings.Repeat("x\r\n", 32<<20))
		r.policy.Limits = cordon.Limits{Memory: 32 << 20, Timeout: time.Minute}
		result := r.run(r.cmd("for /f %i in (big) do @rem")) // it reads the file whole
		r.expect(result.Limit == cordon.LimitMemory, result, "the memory limit")
	}},
	{"a write outside needs a grant, which ends with its run", needs(writeBoundary), func(r *rig) {
		result := r.run(r.cmd(`(echo x>..\out\f)` + stopped))
		r.exists("$OUT/f", false)
		r.expect(result.Restricted && result.Denials[0].Target == r.Out+"/f" && result.Elevation != nil,
			result, "a denial and a proposed grant")
		r.policy = access.Widen(r.policy, *result.Elevation)
		r.writes("$OUT/f", true)
		r.policy = r.Policy()
		r.writes("$OUT/f", false)
	}},
	{"read-only mode holds after a run that could write", needs(writeBoundary), func(r *rig) {
		r.writes("$WS/f", true)
		r.policy.Mode = cordon.ModeReadOnly
		r.writes("$WS/f", false)
		result := r.run(r.cmd(`echo x>"%TEMP%\f" && type a.txt`))
		r.expect(result.Stdout == "a\n", result, "a temp file, and the workspace's")
	}},
	{"a git hook needs a grant", needs(writeBoundary), func(r *rig) {
		r.Write("$WS/.git/hooks/a.sample", "")
		r.writes("$WS/.git/index", true)
		r.writes("$WS/.git/hooks/pre-commit", false)
		r.run(r.cmd(`move .git\hooks .git\old & move .git old`))
		r.exists("$WS/.git/hooks/a.sample", true)
		r.policy.Files.Write = []string{".git/hooks"}
		r.writes("$WS/.git/hooks/pre-commit", true)
	}},
	{"a command's own pipes work", needs(writeBoundary), func(r *rig) {
		result := r.run(r.cmd("echo x| findstr x"))
		r.expect(result.Stdout == "x\r\n", result, "the line")
	}},
}
