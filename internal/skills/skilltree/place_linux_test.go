package skilltree

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func newCopy(t *testing.T) Copy {
	t.Helper()
	dir := folder(t, "")
	return Copy{Dir: dir, Notes: dir + ".notes", Alone: true}
}

func TestPlaceKeepsStateAndRestoresCode(t *testing.T) {
	for name, c := range map[string]struct{ skill, script, edit, look, want string }{
		"state stays":           {script: "echo 1 >data/state.json; mkdir out; echo 2 >out/log; ln -s out latest", look: "cat data/state.json latest/log", want: "1 2"},
		"removed state":         {script: "rm data/state.json", look: "ls data"},
		"other edits":           {script: "echo 1 >data/state.json", edit: "echo new >scripts/run.py", look: "cat data/state.json link", want: "1 new"},
		"the skill's new data":  {script: "echo 1 >data/state.json", edit: "echo 2 >data/state.json", look: "cat data/state.json", want: "2"},
		"edited code":           {script: "echo x | tee SKILL.md link; rm scripts/lib.py", look: "cat SKILL.md link scripts/lib.py", want: "top run lib"},
		"code by its content":   {skill: `echo '#!a' >a.x; printf '\177ELF' >b.so.1; echo c >bare`, script: "echo x | tee a.x b.so.1 bare", look: "cat a.x b.so.1 bare", want: "#!a \x7fELFc"},
		"code by a link's name": {skill: "echo a >a.txt; ln -s a.txt a.py", script: "echo x >a.txt", look: "cat a.py", want: "a"},
		"other kinds":           {script: "cd scripts; rm *; mkfifo lib.py; mkdir -p run.py/d; chmod 0 ../data run.py/d run.py .", look: "cat scripts/* data/*", want: "lib run 0"},
		"run bits":              {skill: "chmod +x scripts/run.py", script: "chmod 600 link; chmod 700 scripts/lib.py", look: "stat -c %a scripts/*", want: "600 700"},
		"added code":            {script: "cd scripts; mkdir __pycache__ os; touch json.py a.pth __pycache__/x os/__init__.py; chmod 0 os", look: "find scripts -type f | sort", want: "scripts/lib.py scripts/run.py"},
		"installed packages":    {script: "mkdir node_modules .venv; echo a >node_modules/a.js; echo b >.venv/b.py", look: "cat node_modules/* .venv/*", want: "a b"},
		"removed from a skill":  {script: "touch data/mine.txt; chmod 500 data", edit: "rm -r data empty link scripts/lib.py", look: "find * | sort", want: "SKILL.md data data/mine.txt scripts scripts/run.py"},
		"a folder is renamed":   {edit: "mv scripts bin; ln -s bin scripts", look: "cat scripts/*", want: "lib run"},
		"a link to a folder":    {script: "mv scripts other; ln -s other scripts; echo x >other/n.txt", look: "ls scripts other", want: "other: n.txt scripts: lib.py run.py"},
		"a link to state":       {script: "ln -sf ../data/state.json scripts/lib.py", look: "cat scripts/lib.py data/*", want: "lib 0"},
		"removal past a link":   {skill: "mkdir old; touch old/state.json", script: "rm -r old; ln -s data old", edit: "rm -r old", look: "cat data/*", want: "0"},
		"saved on Windows":      {skill: `printf '\357\273\277a\r\n' | tee a.sh a.py; printf '#!/bin/sh\r\n' >b`, look: "for f in a.sh b a.py; do wc -c <$f; done", want: "2 10 6"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, into := folder(t, sample+c.skill), newCopy(t)
			tree := scanned(t, dir)
			fixture.Must(t, tree.Place(into))
			if sh(t, into.Dir, c.script); scanned(t, dir).Digest() != tree.Digest() {
				t.Error("the original changed")
			}
			sh(t, dir, c.edit)
			fixture.Must(t, scanned(t, dir).Place(into))
			if got := sh(t, into.Dir, c.look); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestTheFieldsOfACopy(t *testing.T) {
	tree := scanned(t, folder(t, sample))
	for _, c := range []struct {
		change func(*Copy)
		want   string
	}{
		{func(c *Copy) { c.Alone = false }, "added lib run 1"},
		{func(c *Copy) { c.Script = "data/state.json" }, "lib run 0"},
		{func(c *Copy) { c.Notes = "" }, "lib run 0"},
		{func(c *Copy) { sh(t, c.Dir, `sed -i 's/"format":1/"format":2/' "$PWD.notes"`) }, "lib run 0"},
	} {
		into := newCopy(t)
		fixture.Must(t, tree.Place(into))
		sh(t, into.Dir, "echo 1 | tee data/state.json link; echo added >scripts/a.py")
		c.change(&into)
		fixture.Must(t, tree.Place(into))
		if got := sh(t, into.Dir, "cat scripts/* data/*"); got != c.want {
			t.Errorf("%+v: got %q", into, got)
		}
	}
}

func TestPlaceFollowsNoLinkOutOfTheCopy(t *testing.T) {
	out := folder(t, "for f in run.py lib.py state.json added.py; do echo outside >$f; done; chmod 500 .")
	const look = "stat -c %a . *; cat *"
	before := sh(t, out, look)
	for _, name := range []string{"scripts", "scripts/run.py", "data", "data/state.json", "link", "added", ".cordon-placing"} {
		for _, target := range []string{out, out + "/run.py", out + "/none"} {
			dir, into := folder(t, sample), newCopy(t)
			fixture.Must(t, scanned(t, dir).Place(into))
			fixture.Must(t, errors.Join(os.RemoveAll(filepath.Join(into.Dir, name)), os.Symlink(target, filepath.Join(into.Dir, name))))
			sh(t, dir, "rm scripts/lib.py; echo 1 >data/state.json")
			tree := scanned(t, dir)
			fixture.Must(t, tree.Place(into))
			if got := scanned(t, into.Dir); got.Digest() != tree.Digest() || got.LeftOut != nil || sh(t, out, look) != before {
				t.Fatalf("%s to %s: got %q and %q", name, target, got.Changes(tree.Entries), got.LeftOut)
			}
		}
	}
}

func TestPlaceWritesNothingThatWasNotHashed(t *testing.T) {
	dir, into := folder(t, sample), newCopy(t)
	tree := scanned(t, dir)
	sh(t, dir, "echo swapped >scripts/run.py")
	if err := tree.Place(into); !errors.Is(err, ErrChanged) || sh(t, into.Dir, "grep -rl swapped . || true") != "" {
		t.Errorf("got %v", err)
	}
}

// scribble changes dir at random, by so few names that they often collide.
func scribble(t *rapid.T, dir string) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	names := rapid.StringMatching(`([ab]/){0,2}(a|b|c\.py)`)
	for range rapid.IntRange(0, 12).Draw(t, "steps") {
		// A step that cannot be taken is just left out.
		name := names.Draw(t, "name")
		_, _ = root.MkdirAll(filepath.Dir(name), 0o700), root.RemoveAll(name)
		switch kind := rapid.SampledFrom([]string{File, Program, Folder, Link, "none"}).Draw(t, "kind"); kind {
		case File, Program:
			_ = root.WriteFile(name, rapid.SliceOfN(rapid.Byte(), 0, 2).Draw(t, "data"), map[string]os.FileMode{File: 0o600, Program: 0o700}[kind])
		case Folder:
			_ = root.Mkdir(name, 0o700)
		case Link:
			_ = root.Symlink(rapid.SampledFrom([]string{"a", "b", "c.py", ".", "..", "../a"}).Draw(t, "target"), name)
		}
	}
}

func TestWhateverWasLeftACopyGetsTheSkillsCode(t *testing.T) {
	top := folder(t, "")
	property.Check(t, func(t *rapid.T) {
		must := func(err error) {
			if err != nil {
				t.Fatal(err)
			}
		}
		run, err := os.MkdirTemp(top, "") //nolint:usetesting // that one cannot remove what the test makes unreadable
		dir, into := run+"/skill", Copy{Dir: run + "/copy", Notes: run + "/notes", Alone: true}
		must(errors.Join(err, os.Mkdir(dir, 0o700), os.Mkdir(into.Dir, 0o700)))
		for range 3 {
			scribble(t, dir)
			tree, err := Scan(dir)
			must(err)
			must(tree.Place(into))
			placed, err := Scan(into.Dir)
			must(err)
			for _, e := range tree.Entries {
				// Where a dangling link leads depends on what scripts have added.
				if _, leads := tree.File(e.Path); !slices.Contains(placed.Entries, e) && (e.Kind != Link || leads) {
					t.Fatalf("%+v is not in %+v", e, placed.Entries)
				}
			}
			for _, e := range placed.Entries {
				if e.IsFile() && namedAsCode(e.Path) && !slices.Contains(tree.Entries, e) {
					t.Fatalf("%+v was left", e)
				}
			}
			scribble(t, into.Dir)
		}
	})
}
