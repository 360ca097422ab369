package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/opensandboxtest"
	"github.com/cordon-run/cordon/internal/testing/pythontest"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
)

// startWorker starts `cordon worker` in a home folder of its own, and returns a requester's settings.
func (w *world) startWorker(flags ...string) string {
	w.t.Helper()
	home := fixture.Temp(w.t)
	w.Write("$HOME/token", "\ufeff"+fakeToken+"\r\n")
	w.Write(home+"/notes", "the worker's own")
	server := w.command(append([]string{"worker", "--listen", "unix:" + home + "/s", "--token-file", w.Dir + "/token"}, flags...)...)
	server.Env, server.Stderr = append(server.Env, "HOME="+home), os.Stderr
	fixture.Must(w.t, server.Start())
	w.t.Cleanup(func() { fixture.Must(w.t, errors.Join(server.Process.Signal(syscall.SIGTERM), server.Wait())) })
	fixture.Await(w.t, "the worker", func() bool {
		_, err := os.Stat(home + "/s")
		return err == nil
	})
	w.env = append(w.env, "THEIRS="+home)
	return fmt.Sprintf("backend = 'worker'\n[worker]\naddress = 'unix:%s/s'\ntoken_file = '~/token'\n", home)
}

// backends has the one setting, and what goes with it, for each place that a command can run.
var backends = map[string]func(w *world) (config string){
	"local":         func(*world) string { return "backend = 'local'" },
	"worker":        func(*world) string { return "backend = 'worker'" },
	"worker/remote": func(w *world) string { return w.startWorker() },
	"opensandbox": func(w *world) string {
		url, key := opensandboxtest.Start(w.t)
		w.Write("$HOME/key", key+"\n")
		return fmt.Sprintf("backend = 'opensandbox'\n[opensandbox]\nurl = '%s'\napi_key_file = '~/key'", url)
	},
	"virtual": func(*world) string { return "backend = 'virtual'" },
}

func onEachBackend(t *testing.T, test func(w *world, name string)) {
	t.Helper()
	for name, config := range backends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.configure(config(w))
			name, _, _ = strings.Cut(name, "/")
			test(w, name)
		})
	}
}

var sameSkill = map[string]string{
	"SKILL.md":         "---\nname: same\ndescription: Behaves alike everywhere.\n---\n",
	"assets/words.txt": "first\n\nlast, with no newline 🙂",
	"scripts/words.py": "def quoted(word):\n    return '<' + word + '>'\n",
	"scripts/tool.sh": `case $1 in
	echo) shift; printf '<%s>\n' "$@" ;;
	beside) cat "$(dirname "$0")/../assets/words.txt" ;;
	read) cat "$2" ;;
	write) cat a.txt >"$2" ;;
	warn) echo out; echo 'err 🙂' >&2 ;;
	fail) echo why >&2; exit 3 ;;
	hang) echo early; sleep 600 ;;
	esac`,
	"scripts/tool.py": `import pathlib, sys, time
from words import quoted
if __name__ == "__main__":
    verb, *args = sys.argv[1:]
    if verb == "echo": print(*map(quoted, args), sep="\n")
    if verb == "beside": print((pathlib.Path(__file__).parent / "../assets/words.txt").read_text(), end="")
    if verb == "read": print(open(args[0]).read(), end="")
    if verb == "write": pathlib.Path(args[0]).write_text(open("a.txt").read())
    if verb == "warn": print("out"); print("err 🙂", file=sys.stderr)
    if verb == "fail": print("why", file=sys.stderr); sys.exit(3)
    if verb == "hang": print("early", flush=True); time.sleep(600)
`,
}

func TestOneSkillRendersAlikeOnEveryBackend(t *testing.T) {
	t.Parallel()
	const words = "first\n\nlast, with no newline 🙂"
	cases := []struct {
		call []string
		want string
	}{
		{[]string{"--", "echo", "two words", "🙂 é", "", `$(x) '"*`}, "<two words>\n<🙂 é>\n<>\n<$(x) '\"*>"},
		{[]string{"--", "beside"}, words},
		{[]string{"--dir", "skill", "--", "read", "assets/words.txt"}, words},
		{[]string{"--", "write", "made here 🙂"}, "[no output]"},
		{[]string{"--", "read", "made here 🙂"}, "a"},
		{[]string{"--", "warn"}, "out\n[stderr]\nerr 🙂"},
		{[]string{"--", "fail"}, "[stderr]\nwhy\n[exit code 3]"},
	}
	onEachBackend(t, func(w *world, backend string) {
		if backend == "virtual" {
			pythontest.SetUp(w.t, w.Dir+"/.local/state/cordon")
		}
		for name, content := range sameSkill {
			w.Write("$HOME/.agents/skills/same/"+name, content)
		}
		refused := printed[struct{ Error cordon.Refusal }](w, "skill", "run", "same", "tool.sh", "--", "warn")
		check(w.t, refused.Error.Gate == cordon.GateGrant, refused)
		w.cordon("skill", "grant", "same", "--yes")
		checkResult := func(script string, call []string, result cordon.Result, want string) {
			if got := skill.Render(&result, nil); got != want || result.Enforcement.Backend != backend {
				w.t.Errorf("%s %q: got %q on %q, want %q", script, call, got, result.Enforcement.Backend, want)
			}
		}
		scripts := []string{"tool.sh", "tool.py"}
		for _, script := range scripts {
			for _, c := range cases {
				result := printed[cordon.Result](w, "skill", append([]string{"run", "same", script}, c.call...)...)
				checkResult(script, c.call, result, c.want)
			}
			w.Sh("cmp a.txt made*; rm made*")
		}

		// Both wait out their timeout together.
		hang := []string{"--timeout", "4s", "--", "hang"}
		var hanging sync.WaitGroup
		for _, script := range scripts {
			hanging.Go(func() {
				out, _ := w.try(append([]string{"skill", "--json", "run", "same", script}, hang...)...)
				var result cordon.Result
				if err := json.NewDecoder(strings.NewReader(out)).Decode(&result); err != nil {
					w.t.Errorf("%s: %v\n%s", script, err, out)
				}
				checkResult(script, hang, result, "early\n[timed out]\n[exit code 124]")
			})
		}
		hanging.Wait()
	})
}

func TestAnElevationAndAReplayStayOnTheirBackend(t *testing.T) {
	t.Parallel()
	onEachBackend(t, func(w *world, backend string) {
		first := printed[cordon.Result](w, "run", "-c", "echo x >.envrc")
		check(w.t, first.Restricted && first.Elevation != nil && w.read("$WS/.envrc") == "", first)
		w.Sh("sed -i /^backend/d ~/.config/cordon/config.toml")
		replayed := printed[runner.Comparison](w, "replay", first.ID)
		check(w.t, replayed.Result != nil && replayed.Result.Restricted && replayed.Result.Enforcement.Backend == backend, replayed)
		second := printed[cordon.Result](w, "elevate", first.ID, "--yes")
		check(w.t, !second.Restricted && second.Enforcement.Backend == backend, second)
		w.holds("$WS/.envrc", "x\n")
	})
}

func TestOnlyTheUserChoosesTheBackend(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ranOn := func(want string, flags ...string) {
		t.Helper()
		result := printed[cordon.Result](w, "run", append(flags, "--", "true")...)
		check(t, result.Enforcement.Backend == want, result)
	}
	w.Write("$WS/cordon.toml", "backend = 'virtual'")
	ranOn("local")
	ranOn("worker", "--backend", "Worker")
	w.cordon("trust")
	ranOn("virtual")
	w.Write("$WS/cordon.toml", "worker.address = 'unix:/elsewhere'")
	out, _ := w.try("run", "--", "true")
	contains(t, out, "worker.address holds for all workspaces")

	// The second binary would find the pipe empty, and run the command without its policy.
	out = w.Sh("rm cordon.toml; ! " + w.program + ` run --policy <(echo 'backend = "virtual"') -- touch ran && test ! -e ran`)
	contains(t, out, "cannot be read twice")
	w.Sh(w.program + ` run --backend virtual --policy <(echo 'mode = "read-only"') -- touch ran || test ! -e ran`)
}

func TestAWorkerShowsOnlyWhatItsCeilingAllows(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.configure(w.startWorker("--timeout", "5m"))
	result := printed[cordon.Result](w, "run", "--env", "THEIRS", "-c", "cat $THEIRS/notes; cat a.txt")
	check(t, result.Stdout == "a\n" && result.Restricted && result.Elevation == nil, result)
	out, _ := w.try("run", "--timeout", "6m", "--", "true")
	contains(t, out, "limits.timeout")
	local := printed[cordon.Result](w, "run", "--backend", "local", "-c", "cat ~/token")
	check(t, local.Stdout == "" && local.Restricted, local)

	w.configure("backend = 'worker'\nworker.address = 'unix:" + w.Out + "/none'")
	failed := printed[struct{ Failure *cordon.Failure }](w, "run", "--", "true")
	check(t, failed.Failure != nil && failed.Failure.Kind == cordon.FailureUnreachable && !failed.Failure.MayHaveRun, failed)
}

func TestDoctorTriesTheBackendInForce(t *testing.T) {
	t.Parallel()
	onEachBackend(t, func(w *world, backend string) {
		found := printed[struct {
			OK          bool
			Enforcement cordon.Enforcement
		}](w, "doctor")
		check(w.t, found.OK && found.Enforcement.Backend == backend, found)
	})
}

func TestDoctorNamesABackendThatItCannotReach(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Write("$HOME/token", fakeToken)
	w.configure("backend = 'worker'\n[worker]\ntoken_file = '~/token'\naddress = 'unix:" + w.Out + "/none'")
	out, err := w.try("doctor")
	check(t, err != nil, out)
	contains(t, out, "FAIL", w.Out+"/none")
}

func TestAServerTellsOfItsBackendAndNoticesNewSettings(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.configure("backend = 'virtual'")
	c := w.connect(usual, nil)
	contains(t, c.InitializeResult().Instructions, "copy of the workspace", "no git")
	w.configure("backend = 'virtual'\nopensandbox.image = 'other'")
	c.run("true")
	w.configure("backend = 'virtual'\nvirtual.preset = 'strict'")
	c.refused(cordon.GatePolicy, "run_command", map[string]any{"command": "true"})
}
