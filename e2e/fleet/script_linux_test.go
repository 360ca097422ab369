package fleet

import (
	"bufio"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestTheScriptStartsAFleetAndLeavesNothing(t *testing.T) {
	t.Parallel()
	script := exec.CommandContext(t.Context(), "../../scripts/fleet")
	script.Cancel = func() error { return script.Process.Signal(os.Interrupt) }
	script.Stderr, script.SysProcAttr = os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	out, err := script.StdoutPipe()
	fixture.Must(t, err)
	fixture.Must(t, script.Start())
	t.Cleanup(func() { _ = script.Wait() })
	var said string
	for lines := bufio.NewScanner(out); !strings.Contains(said, "Ctrl-C") && lines.Scan(); {
		said += lines.Text() + "\n"
	}
	found := regexp.MustCompile(`(?s)Logs +(\S+)/\*\.log.*(curl [^\n]*)`).FindStringSubmatch(said)
	if found == nil {
		t.Fatalf("it said: %s", said)
	}
	curl := exec.Command("sh", "-c", found[2])
	curl.Env = []string{"PATH=/usr/bin:/bin"}
	if answer, err := curl.Output(); err != nil || !strings.Contains(string(answer), `"stdout":"hello\n"`) {
		t.Errorf("%s: %v", answer, err)
	}
	children, err := exec.Command("pgrep", "-P", strconv.Itoa(script.Process.Pid)).Output()
	if err != nil || len(strings.Fields(string(children))) != 7 {
		t.Errorf("it has started %s: %v", children, err)
	}

	fixture.Must(t, syscall.Kill(-script.Process.Pid, syscall.SIGINT)) // as a terminal does
	fixture.Must(t, script.Wait())
	left := []string{found[1]}
	for pid := range strings.FieldsSeq(string(children)) {
		left = append(left, "/proc/"+pid)
	}
	for _, path := range left {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is still there", path)
		}
	}
}
