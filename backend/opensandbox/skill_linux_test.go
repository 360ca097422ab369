package opensandbox

import (
	"errors"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
	"github.com/cordon-run/cordon/store"
)

func TestASkillRendersAsOnTheLocalBackend(t *testing.T) {
	r := newRig(t, Options{})
	t.Setenv("PATH", "/usr/bin:/bin")
	const dir = "$OUT/demo"
	r.Write(dir+"/SKILL.md", "---\nname: demo\ndescription: A demo.\n---\n")
	r.Write(dir+"/notes.txt", "one\r\n\nlast")
	r.Write(dir+"/scripts/tool", "#!/bin/sh\necho tool\n")
	r.Write(dir+"/scripts/run.sh", `cd "$CORDON_SKILL_DIR"; test -d empty && scripts/tool; printf '<%s>' "$@"; cat notes.txt; echo oops >&2; exit 3`)
	r.Sh("cd " + dir + "; mkdir empty; chmod +x scripts/tool")
	set, err := skill.Discover(t.Context(), skill.Sources{Dirs: []string{r.Out}})
	fixture.Must(t, err)
	run := &runner.Runner{Store: store.New(r.State, store.Options{}), Scripts: runner.DefaultScripts()}
	defer run.Store.Close()
	contents, err := set.Open(t.Context(), "demo")
	fixture.Must(t, err)
	grant, err := contents.Review(t.Context(), run, "", r.policy)
	fixture.Must(t, err)
	grant.By = "ann"
	_, err = run.GrantSkill(t.Context(), grant)
	fixture.Must(t, err)
	for _, run.Backend = range []cordon.Backend{local.New(r.State), r.backend} {
		got := skill.Render(set.Run(t.Context(), run, runner.Script{Skill: "demo", Path: "run.sh"}, cordon.Command{Args: []string{"a b", "🙂"}}, r.policy))
		if got != "tool\n<a b><🙂>one\r\n\nlast\n[stderr]\noops\n[exit code 3]" {
			t.Errorf("%T: got %q", run.Backend, got)
		}
	}
	// The sandbox that was asked for the interpreter ran the script.
	r.sandboxes(1, 0)
}

func TestInterpretersAreLookedUpOnceInTheImage(t *testing.T) {
	r := newRig(t, Options{})
	for name, want := range map[string]bool{"bash": true, "sh": true, "no-such-program": false, "": false, "bin": false} {
		if has, err := r.backend.HasInterpreter(t.Context(), name); has != want || err != nil {
			t.Errorf("%q: got %v and %v", name, has, err)
		}
	}
	r.sandboxes(1, 1)
	elsewhere := New(Options{URL: r.URL, APIKey: r.APIKey, Env: []string{"PATH=/no such/bin"}})
	has, err := elsewhere.HasInterpreter(t.Context(), "bash")
	if err := errors.Join(err, elsewhere.Close()); has || err != nil {
		t.Errorf("got %v and %v", has, err)
	}
}
