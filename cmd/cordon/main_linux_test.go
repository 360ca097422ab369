package main

import (
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	_ "github.com/cordon-run/cordon/backend/local/https" // as the scripts have no cordon-full
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestMain(m *testing.M) {
	// The scripts' copy of this binary must be where a sandbox can see it.
	for _, name := range []string{"TMPDIR", "GOTMPDIR"} {
		_ = os.Setenv(name, "/var/tmp")
	}
	testscript.Main(m, map[string]func(){
		"cordon": main, "cordon-inside": main,
		"without-namespaces": func() { fixture.ExecWithoutNamespaces(os.Args[1:]) },
	})
}

// helpers are for the scripts' shell text.
const helpers = `
status() { want=$1; shift; got=0; "$@" || got=$?; test $got = $want || { echo "exit $got, not $want: $*" >&2; return 1; }; }
is() { jq -e "$2" "$1" >/dev/null || { echo "$1 is not: $2" >&2; cat "$1" >&2; return 1; }; }
await() { for i in $(seq 3000); do "$@" && return; sleep .02; done; echo "gave up on: $*" >&2; return 1; }
last() { cordon runs --json | jq -r '.[0].id'; }
lists() { cordon "$1" --json >~/listed; is ~/listed "$2"; }
waiting() { cordon approvals --json | jq -er '.[0].id // empty'; }
request() { await waiting; }
trap 'kill $(jobs -pr) 2>/dev/null || true' EXIT
`

func TestScripts(t *testing.T) {
	t.Parallel()
	params := scriptParams("namespaces", "bash")
	params.Dir = "testdata"
	testscript.Run(t, params)
}

// These scripts start Cordon only through sh.
func TestScriptsWithoutNamespaces(t *testing.T) {
	t.Parallel()
	params := scriptParams("landlock", "without-namespaces", "/bin/bash")
	params.Files = []string{"testdata/agenthome.txtar", "testdata/hookskill.txtar", "testdata/hooktemp.txtar"}
	testscript.Run(t, params)
}

// scriptParams takes the command line that starts a shell on a tier.
func scriptParams(tier string, shell ...string) testscript.Params {
	return testscript.Params{
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.Header.Get("Token") == "fake-token-value" {
					_, _ = io.WriteString(w, "welcome, fake-token-value\n")
				}
				_, _ = io.WriteString(w, "served "+r.Host+"\n")
			}))
			env.Defer(server.Close)
			env.Setenv("PORT", strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port))
			env.Setenv("TIER", tier)
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("WS", env.WorkDir+"/ws")
			env.Setenv("OUT", env.WorkDir+"/out")
			env.Setenv("DB", env.WorkDir+"/.local/state/cordon/cordon.db")
			env.Setenv("FAKE_API_TOKEN", "fake-token-value")
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Cd = env.WorkDir + "/ws"
			return errors.Join(os.MkdirAll(env.WorkDir+"/out", 0o755), os.MkdirAll(env.Cd, 0o755))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// sh runs shell text that must succeed.
			"sh": func(ts *testscript.TestScript, negated bool, args []string) {
				if negated || len(args) != 1 {
					ts.Fatalf("usage: sh TEXT")
				}
				ts.Check(ts.Exec(shell[0], slices.Concat(shell[1:], []string{"-ec", helpers + args[0]})...))
			},
		},
	}
}
