package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestNoSetIDBitComesBack(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"worker/remote", "opensandbox", "virtual"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.configure(backends[name](w))
			w.Sh("echo x >old; chmod 6755 old")
			// A backend may refuse the bits outright, so the plain mode is set first.
			w.cordon("run", "-c", "echo y >>old; echo x >new; mkdir dir; chmod 755 new a.txt; chmod 6755 new a.txt dir; true")
			if modes := w.Sh("stat -c %a old new a.txt; find . -perm /6000"); modes != "755\n755\n755\n" {
				t.Errorf("got %q", modes)
			}
		})
	}
}

func TestTheRecordAndTheExportCountAllThatIsLeftOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const size = 3_000_000
	var result cordon.Result
	printed := w.cordon("run", "--json", "-c", fmt.Sprintf(`head -c %d /dev/zero | tr '\0' x`, size))
	fixture.Must(t, json.Unmarshal([]byte(printed), &result))
	var shown cordon.Result
	fixture.Must(t, json.Unmarshal([]byte(w.cordon("show", "--json", result.ID)), &shown))
	var exported struct {
		Run struct{ Result cordon.Result }
	}
	fixture.Must(t, json.Unmarshal([]byte(w.cordon("export", result.ID)), &exported))
	for place, text := range map[string]string{
		"result": result.Stdout, "record": shown.Stdout, "export": exported.Run.Result.Stdout,
	} {
		want := fmt.Sprintf("\n[... %d bytes left out ...]\n", size-strings.Count(text, "x"))
		if got := strings.Trim(text, "x"); got != want {
			t.Errorf("the %s has %q, and not %q", place, got, want)
		}
	}
}

func TestReplayMatchesNamesThatAreNotUTF8(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Workspace += "/in\xfe\xfd"
	fixture.Must(t, os.Mkdir(w.Workspace, 0o700))
	const script = `pwd; touch "$OUT/$1" "$1"; mkdir -p .vscode; touch ".vscode/$1"; ls`
	printed, _ := w.try("run", "--json", "--env", "OUT", "--", "bash", "-c", script, "bash", "a\xff\xffb")
	var result cordon.Result
	fixture.Must(t, json.NewDecoder(strings.NewReader(printed)).Decode(&result))
	if len(result.Denials) < 2 {
		t.Fatalf("got %s", printed)
	}
	w.cordon("export", result.ID, "-o", w.Dir+"/run.json")
	w.cordon("replay", result.ID)
	w.cordon("replay", w.Dir+"/run.json")

	w.Write(w.Dir+"/wider.toml", fmt.Sprintf("files.write = [%q]", w.Out))
	if out, err := w.try("replay", result.ID, "--policy", w.Dir+"/wider.toml"); err == nil || !strings.Contains(out, "a\ufffd\ufffdb") {
		t.Errorf("want a difference, got %s", out)
	}
}
