package skilltree

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// sample makes a skill with each kind of entry.
const sample = `mkdir scripts data empty; echo top >SKILL.md; echo run >scripts/run.py; echo lib >scripts/lib.py; echo 0 >data/state.json; ln -s scripts/run.py link;`

func sh(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "LC_ALL=C"}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v: %s", script, err, out)
	}
	return strings.Join(strings.Fields(string(out)), " ")
}

// folder returns what a script makes. Its parent is the test's too.
func folder(t *testing.T, script string) string {
	t.Helper()
	dir := paths.Canonical(fixture.TempIn(t, t.TempDir()))
	sh(t, dir, script)
	return dir
}

func scanned(t *testing.T, dir string) *Tree {
	t.Helper()
	tree, err := Scan(dir)
	fixture.Must(t, err)
	return tree
}

func TestTheDigestChangesJustWhenChangesNamesSomething(t *testing.T) {
	before := scanned(t, folder(t, sample))
	for edit, want := range map[string]string{
		"echo nur >scripts/run.py":                       "edited scripts/run.py",
		"chmod u+x scripts/run.py":                       "changed the run bit of scripts/run.py",
		"mv scripts/lib.py scripts/Lib.py":               "added scripts/Lib.py, removed scripts/lib.py",
		"mkdir -p new/er; touch new.txt":                 "added new.txt, added new/er",
		"rmdir empty":                                    "removed empty",
		"rmdir empty; touch empty":                       "edited empty",
		"rm -r data":                                     "removed data/state.json",
		"ln -sf scripts/lib.py link":                     "edited link",
		"rm link; cp scripts/run.py link":                "edited link",
		"mkdir node_modules; touch node_modules/a .env":  "added .env, added node_modules/a",
		"touch -t 200001010000 SKILL.md; chmod 400 link": "",
		`ln -sf "$PWD/scripts/run.py" link`:              "",
		"mkdir .git .hg scripts/__pycache__; touch .git/HEAD data/.git scripts/__pycache__/lib.pyc": "",
	} {
		after := scanned(t, folder(t, sample+edit))
		if got := strings.Join(after.Changes(before.Entries), ", "); got != want || (after.Digest() == before.Digest()) != (want == "") {
			t.Errorf("%s: got %q, and the digest %s", edit, got, after.Digest())
		}
	}
}

// Every stored grant is void if this changes.
func TestTheDigestIsStable(t *testing.T) {
	if got := scanned(t, folder(t, sample)).Digest(); got != "c429c584412f21cd82e2dcbebee820b87c9dfe169389c2b94b98b5895ea28120" {
		t.Errorf("got %s", got)
	}
}

func TestReadGivesOnlyWhatWasHashed(t *testing.T) {
	for _, edit := range []string{"echo nur >f", "echo more >>f", "rm f", "rm f; mkfifo f", "rm f; mkdir f", "mv f ..; ln -s ../f f"} {
		dir := folder(t, "echo run >f")
		tree := scanned(t, dir)
		if data, err := tree.Read(tree.Entries[0]); string(data) != "run\n" {
			t.Fatal(err)
		}
		sh(t, dir, edit)
		if data, err := tree.Read(tree.Entries[0]); data != nil || !errors.Is(err, ErrChanged) {
			t.Errorf("%s: got %q and %v", edit, data, err)
		}
	}
}

func TestFileFollowsOnlyTheSkillsOwnLinks(t *testing.T) {
	tree := scanned(t, folder(t, sample+"ln -s scripts bin; ln -s link twice; ln -s .. data/top; ln -s loop loop; ln -s none dangling; mkdir .git; touch .git/x; ln -s .git/x git"))
	for want, names := range map[string][]string{
		"scripts/run.py": {"scripts/run.py", "link", "twice", "bin/run.py", "data/top/link"},
		"":               {"", ".", "scripts", "bin", "data/top", "loop", "dangling", "git", ".git/x", "/link", "../link", "data/../link", "link/x"},
	} {
		for _, name := range names {
			if e, found := tree.File(name); found != (want != "") || found && e.Path != want {
				t.Errorf("%q: got %+v, %v", name, e, found)
			}
		}
	}
	if e, found := tree.Top("skill.MD"); !found || e.Path != Instructions {
		t.Errorf("got %+v", e)
	}
}

func TestScripts(t *testing.T) {
	tree := scanned(t, folder(t, sample+"mkdir node_modules; touch A.SH LICENSE tool node_modules/x.js scripts/bare scripts/__init__.py scripts/notes.md; chmod +x tool SKILL.md; ln -s none gone.py"))
	if got := tree.Scripts(); !slices.Equal(got, []string{"scripts/bare", "scripts/lib.py", "scripts/run.py", "A.SH", "tool"}) {
		t.Errorf("got %q", got)
	}
}
