package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// TestMain makes this binary the command too.
func TestMain(m *testing.M) {
	if os.Getenv("BE_CORDON") != "" {
		main()
	}
	m.Run()
}

func says(t *testing.T, home *fixture.Home, status int, want string, args ...string) []byte {
	t.Helper()
	self, err := os.Executable()
	fixture.Must(t, err)
	cmd := exec.CommandContext(t.Context(), self, args...)
	cmd.Dir, cmd.Env = strings.ToUpper(home.Workspace), append(os.Environ(), "BE_CORDON=1")
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(out), home.Expand(want)) {
		t.Fatalf("%q: want %d and %s, got %v and %s", args, status, want, err, out)
	}
	return out
}

func TestARunIsRecordedElevatedAndReplayed(t *testing.T) {
	home := fixture.New(t)
	var result cordon.Result
	out := says(t, home, 1, `"$WS/.mcp.json"`, "run", "--backend", "virtual", "--json", "-c", "cat a.txt; echo {} >.mcp.json")
	fixture.Must(t, json.Unmarshal(out, &result))
	says(t, home, 0, result.ID, "runs")
	says(t, home, 0, "a\n", "tail", result.ID, home.Workspace+`\A.TXT`)
	says(t, home, 0, "same", "replay", result.ID)
	says(t, home, 0, "", "elevate", "--yes", result.ID)
	says(t, home, 0, "{}", "run", "--backend", "virtual", "--result", `..\out\result.json`, "--", "cat", home.Workspace+`\.mcp.json`)
	says(t, home, 0, "x\n", "run", "--backend", "virtual", "--scratch", "-c", "echo x >f; cat f")
	says(t, home, 0, "", "audit", "verify")
	for _, dir := range []string{"running", "scratch"} {
		if left, err := os.ReadDir(home.Dir + "/.local/state/cordon/" + dir); len(left) > 0 || err != nil {
			t.Errorf("%s has %v: %v", dir, left, err)
		}
	}
}

func TestThePolicyTakesWindowsPaths(t *testing.T) {
	home := fixture.New(t)
	home.Write("$WS/cordon.toml", "[files]\nwrite = ['..\\OUT']\nhide = ['*.TXT']\n")
	says(t, home, 1, "outside-workspace", "policy", "check", "write", `..\out\f`)
	says(t, home, 0, "", "trust")
	says(t, home, 0, "$OUT/f", "policy", "check", "write", `..\out\f`)
	says(t, home, 1, "hidden", "policy", "check", "read", `~\.SSH\id`)
	says(t, home, 1, "hidden", "policy", "check", "read", "a.txt")
	says(t, home, 1, "protected", "policy", "check", "write", `.VSCode\tasks.json`)
}

func TestTheLocalBackendSaysWhyItRefuses(t *testing.T) {
	home, why := fixture.New(t), "accept_unconfined"
	if hostcheck.Wine() {
		why = "the write boundary does not hold"
	}
	says(t, home, 125, why, "run", "-c", "echo x>ran")
	says(t, home, 1, why, "doctor")
	says(t, home, 0, "removed 0", "acl", "remove")
	says(t, home, 0, "[]", "acl", "--json")
	home.Write("$HOME/.config/cordon/config.toml", `backend = "virtual"`)
	says(t, home, 0, "virtual runs commands", "doctor")
}
