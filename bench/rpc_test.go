//go:build linux

package bench

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/setup"
)

// BenchmarkRPC times a run through `cordon rpc` against one through the library. It must add under 2 ms.
func BenchmarkRPC(b *testing.B) {
	program, _ := rig(b)
	home := filepath.Dir(program)
	b.Setenv("HOME", home)
	for _, name := range []string{"CORDON_HOME", "XDG_STATE_HOME", "XDG_CONFIG_HOME"} {
		b.Setenv(name, "")
	}
	runs := map[string]func(){"rpc": overRPC(b, program, home+"/workspace"), "library": inProcess(b, home+"/workspace")}
	timed := func(way ...string) time.Duration {
		time.Sleep(20 * time.Millisecond) // while the other's spare process starts
		began := time.Now()
		runs[way[0]]()
		return time.Since(began)
	}
	ours, library := compare(b, timed, []string{"rpc"}, "library", []string{"library"})
	b.ReportMetric(ours-library, "added-ms")
}

func inProcess(b *testing.B, workspace string) (run func()) {
	b.Helper()
	s, err := setup.Load(b.Context(), setup.Options{Workspace: workspace})
	fixture.Must(b, err)
	b.Cleanup(func() { _ = s.Close() })
	b.Cleanup(local.KeepSpare())
	return func() {
		result, err := s.Runner.Run(b.Context(), cordon.Command{Args: []string{"true"}}, s.Policy)
		if err != nil || result.ExitCode != 0 {
			b.Fatal(result, err)
		}
	}
}

func overRPC(b *testing.B, program, workspace string) (run func()) {
	b.Helper()
	child := exec.Command(program, "rpc", "--workspace", workspace)
	child.Stderr = os.Stderr
	in, err := child.StdinPipe()
	fixture.Must(b, err)
	out, err := child.StdoutPipe()
	fixture.Must(b, err)
	fixture.Must(b, child.Start())
	b.Cleanup(func() {
		_ = in.Close()
		_ = child.Wait()
	})
	lines := bufio.NewScanner(out)
	lines.Scan() // hello
	return func() {
		fmt.Fprintln(in, `{"id": 1, "op": "run", "body": {"args": ["true"]}}`)
		if !lines.Scan() || !strings.Contains(lines.Text(), `"exit_code":0`) {
			b.Fatal(lines.Text(), lines.Err())
		}
	}
}
