package cli

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/front/hook"
)

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestAHookThatHangsOrPanicsBlocks(t *testing.T) {
	const variable = "HOOK_TEST_FAULT"
	faults := map[string]struct {
		deadline string
		read     readerFunc
	}{
		"no answer after 1ms": {"1ms", func([]byte) (int, error) { select {} }},
		"panic: a fault":      {"1h", func([]byte) (int, error) { panic("a fault") }},
	}
	if fault, ok := faults[os.Getenv(variable)]; ok {
		root := new(app).root()
		root.SetArgs([]string{"hook", "claude", "--deadline", fault.deadline})
		root.SetIn(fault.read)
		ended := make(chan error)
		go func() { ended <- root.Execute() }() // away from the testing package's handler for panics
		t.Fatal(<-ended)
	}
	for reason := range faults {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env, cmd.Stderr = []string{"HOME=" + t.TempDir(), variable + "=" + reason}, &stderr
		answer, err := cmd.Output()
		if cmd.ProcessState.ExitCode() != hook.ExitBlock || len(answer) > 0 || !strings.Contains(stderr.String(), reason) {
			t.Errorf("want %q, got %v with %q and %q", reason, err, answer, &stderr)
		}
	}
}
