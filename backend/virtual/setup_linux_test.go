package virtual_test

import (
	"os"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/pythontest"
	"github.com/cordon-run/cordon/internal/virtual/wasipython"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
	"github.com/cordon-run/cordon/store"
)

func TestPythonThatIsNotThere(t *testing.T) {
	r := newRig(t, virtual.Options{})
	_, err := r.backend.HasInterpreter(t.Context(), "python3")
	r.refused(err, cordon.GateInterpreter, "python3", "cordon virtual setup")
	_, err = r.try(t.Context(), r.command("python", "-V"))
	r.refused(err, cordon.GateInterpreter, "cordon virtual setup")
	result := r.shell("python3 -V")
	r.expect(result.ExitCode == 127 && strings.Contains(result.Stderr, "cordon virtual setup"), result, "the command to run")

	for word, options := range map[string]virtual.Options{
		"not a file": {Python: r.Out + "/none"}, "WASI CPython": {Python: r.Out + "/old.txt", Reuse: true}, "packages": {Packages: r.Out + "/none"},
	} {
		r.use(options)
		_, err = r.try(t.Context(), r.command("python3"))
		r.refused(err, cordon.GateInterpreter, word)
	}
}

func TestSetUp(t *testing.T) {
	r := newRig(t, virtual.Options{})
	shared := pythontest.SetUp(t, r.Dir+"/shared")
	archive, err := os.ReadFile(pythontest.Archive(t))
	fixture.Must(t, err)
	// Stands in for npm, and notes how it was called.
	npm := func(script string) {
		r.Write("$HOME/bin/npm", "#!/bin/sh\necho \"$@\" >$HOME/called\n"+script)
		fixture.Must(t, os.Chmod(r.Dir+"/bin/npm", 0o755))
	}
	t.Setenv("PATH", r.Dir+"/bin:/usr/bin:/bin")
	for want, script := range map[string]string{"pinned": "echo other >" + wasipython.Archive, wasipython.Archive: "exit 1"} {
		npm(script)
		if _, err := virtual.SetUpPython(t.Context(), r.State); err == nil || !strings.Contains(err.Error(), want) || paths.Exists(wasipython.Path(r.State)) {
			t.Errorf("want an error with %q and no Python, got %v", want, err)
		}
	}
	r.Sh("grep -e --ignore-scripts ~/called; rm ~/called")

	r.Write(r.State+"/"+wasipython.Archive, string(archive))
	r.Sh("ln -s $(dirname " + shared + ")/compiled " + wasipython.Dir(r.State))
	path, err := virtual.SetUpPython(t.Context(), r.State)
	fixture.Must(t, err)
	r.Sh("cmp " + path + " " + shared + "; test ! -e ~/called")
	r.prints("python3 -V", "Python 3.12.0\n")
}

func TestASkill(t *testing.T) {
	r := newRig(t, virtual.Options{Reuse: true})
	r.Write("$OUT/x/SKILL.md", "---\nname: x\ndescription: A test.\n---\n")
	r.Write("$OUT/x/scripts/run.js", "console.log(1)")
	r.Write("$OUT/x/scripts/run.sh", `cat "$CORDON_SKILL_DIR/word"; echo " $1"`)
	r.Write("$OUT/x/scripts/run.py", "import os, sys; print(open(os.path.dirname(__file__) + '/../word').read(), sys.argv[1])")
	records := store.New(r.Dir+"/records", store.Options{})
	defer records.Close()
	run := &runner.Runner{Backend: r.backend, Store: records, Scripts: runner.DefaultScripts()}
	call := func(word, script string) (*cordon.Result, error) {
		r.Write("$OUT/x/word", word)
		set, err := skill.Discover(t.Context(), skill.Sources{Dirs: []string{r.Out}})
		fixture.Must(t, err)
		opened, err := set.Open(t.Context(), "x")
		fixture.Must(t, err)
		grant, err := opened.Review(t.Context(), run, "", r.policy)
		fixture.Must(t, err)
		grant.By = "ann"
		_, err = run.GrantSkill(t.Context(), grant)
		fixture.Must(t, err)
		return set.Run(t.Context(), run, runner.Script{Skill: "x", Path: script}, cordon.Command{Args: []string{"a 🙂"}}, r.policy)
	}
	_, err := call("one", "run.js")
	r.refused(err, cordon.GateInterpreter, "node")
	_, err = call("one", "run.py")
	r.refused(err, cordon.GateInterpreter, "cordon virtual setup")
	r.Sh("test ! -e " + r.State)

	pythontest.SetUp(t, r.State)
	for _, word := range []string{"one", "changed"} {
		for _, script := range []string{"run.sh", "run.py"} {
			result, err := call(word, script)
			fixture.Must(t, err)
			r.expect(result.Stdout == word+" a 🙂\n" && !result.Restricted, result, word+" from "+script)
		}
	}
}
