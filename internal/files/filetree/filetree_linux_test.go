package filetree

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func contentOf(f Folder) Content {
	return func(e Entry) (io.ReadCloser, error) { return f.Open(e.Path) }
}

// roundTrip runs a script on a staged copy and another on the host meanwhile, and brings the changes back.
func roundTrip(t *testing.T, home *fixture.Home, policy cordon.Policy, script, meanwhile string) *cordon.Result {
	t.Helper()
	folders, err := Folders("test", policy, nil)
	fixture.Must(t, err)
	here, there, result := folders[0], Folder{Source: fixture.Temp(t)}, &cordon.Result{}
	before, err := here.Scan(t.Context())
	fixture.Must(t, errors.Join(err, Check(before), there.Apply(Diff(nil, before), contentOf(here), result)))
	home.Sh(meanwhile + "\ncd " + there.Source + "\n" + script)
	after, err := there.Scan(t.Context())
	fixture.Must(t, errors.Join(err, here.Apply(Diff(before, after), contentOf(there), result)))
	return result
}

func TestWhatGitWouldObeyDoesNotComeBack(t *testing.T) {
	const pager = "printf '[core]\npager = x\n'"
	const bare = "mkdir -p b/objects b/refs; touch b/HEAD; "
	for _, c := range [][4]string{ // the host's, the script, the denial, what then holds
		{"", "git config user.name x; git init -q sub; git commit -qm x --allow-empty; mkdir -p app/hooks; touch app/hooks/a app/config app/.git", "", "git config --local user.name; test -e sub/.git/config -a -e app/hooks/a"},
		{"", "git config core.pager x", ".git/config", "! git config core.pager"},
		{"", "git init -q sub; git -C sub config core.pager x", "sub/.git/config", "test ! -e sub/.git/config"},
		{"", "mkdir -p sub/.GIT/Hooks; touch sub/.GIT/Hooks/pre-commit", "sub/.GIT/Hooks/pre-commit", "test ! -e sub/.GIT/Hooks/pre-commit"},
		{"", "mkdir -p sub/.git; ln -s .. sub/.git/hooks", "sub/.git/hooks", "test ! -L sub/.git/hooks"},
		{"", "mkdir sub; echo gitdir: ../b >sub/.git", "sub/.git", "test ! -e sub/.git"},
		{"", "mkdir sub; ln -s ../b sub/.git", "sub/.git", "test ! -L sub/.git"},
		{"", "mkdir -p sub/.git; echo ../../b >sub/.git/commondir", "sub/.git/commondir", "test ! -e sub/.git/commondir"},
		{"", bare + pager + " >b/config", "b/config", "test ! -e b/config"},
		{"mkdir b; " + pager + " >b/config", bare, "b/HEAD", "test ! -e b/HEAD"},
		{"mkdir -p hooks/a", "git init -q hooks/a; touch hooks/a/.git/hooks/pre-commit", "hooks/a/.git/hooks/pre-commit", "test ! -e hooks/a/.git/hooks/pre-commit"},
		{"", "mv .git moved; ln -s moved .git", ".git", "test -d .git/hooks -a ! -L .git"},
		{"", "ln -s elsewhere .claude", ".claude", "test ! -L .claude"},
	} {
		home := fixture.New(t).Repo()
		home.Sh(c[0])
		result := roundTrip(t, home, home.Policy(), c[1], "")
		denied := slices.ContainsFunc(result.Denials, func(d cordon.Denial) bool { return d.Target == home.Workspace+"/"+c[2] })
		if denied != (c[2] != "") || result.Restricted != denied {
			t.Errorf("%s: got %+v", c[1], result.Denials)
		}
		home.Sh(c[3])
	}
}

func TestAFileThatChangedHereTooIsKept(t *testing.T) {
	home := fixture.New(t)
	home.Sh("mkdir d; touch removed same d/f")
	result := roundTrip(t, home, home.Policy(), "echo theirs | tee a.txt new d/f; rm removed; echo x >same", "echo mine | tee a.txt new removed; echo x >same; rm -r d; ln -s $OUT d")
	home.Sh(`test "$(cat a.txt new removed a.txt.conflict-* new.conflict-* | xargs)" = "mine mine mine theirs theirs"; test ! -e $OUT/f`)
	if len(result.Conflicts) != 4 || len(result.Changed) != 0 {
		t.Errorf("got %q and %q", result.Conflicts, result.Changed)
	}
}

func TestHiddenFilesStayHereAndWhole(t *testing.T) {
	home := fixture.New(t)
	home.Sh("mkdir -p d secret/open; touch d/key d/f secret/key secret/open/f; ln -s secret way")
	policy := home.Policy()
	policy.Files.Hide, policy.Files.Read = []string{"d/key", "secret"}, []string{"secret/open"}
	roundTrip(t, home, policy, `test -z "$(find . -name key)"; test -e secret/open/f; rm -r d`, "")
	home.Sh("test -e d/key -a ! -e d/f")
	folders, _ := Folders("test", policy, nil)
	for name, opens := range map[string]bool{"a.txt": true, "secret/open/f": true, "d/key": false, "way/key": false, "../out/old.txt": false} {
		if file, err := folders[0].Open(name); (err == nil) != opens || opens && file.Close() != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestNothingFromElsewhereIsTakenOnTrust(t *testing.T) {
	home := fixture.New(t)
	here, sum := Folder{Source: home.Workspace}, strings.Repeat("0", 64)
	for _, e := range []Entry{
		{Path: "../out/f", Kind: Dir}, {Path: "/f", Kind: Dir}, {Path: "a/../f", Kind: Dir}, {Path: ".", Kind: Dir}, {Path: "f\x00", Kind: Dir},
		{Path: "f", Kind: "pipe"}, {Path: "f", Kind: Link}, {Path: "f", Kind: File, Sum: "../x"}, {Path: "f", Kind: File, Sum: sum, Size: -1},
		{Path: "f", Kind: File, Sum: sum, Mode: os.ModeSetuid},
	} {
		if Check([]Entry{e}) == nil || here.Apply(Diff(nil, []Entry{e}), nil, &cordon.Result{}) == nil {
			t.Errorf("%+v was taken", e)
		}
	}
	if Check([]Entry{{Path: "l", Kind: Link, Sum: "/"}, {Path: "l/d", Kind: Dir}}) == nil {
		t.Error("a name below a link was taken")
	}
	other := func(Entry) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("x")), nil }
	if err := here.Apply(Diff(nil, []Entry{{Path: "f", Kind: File, Sum: sum, Size: 1}}), other, &cordon.Result{}); !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
	home.Sh(`test "$(ls -A)" = a.txt`)
}

func TestApplyingTheChangesGivesTheSameTree(t *testing.T) {
	top := fixture.Temp(t)
	property.Check(t, func(r *rapid.T) {
		must := func(err error) {
			if err != nil {
				r.Fatal(err)
			}
		}
		var trees [2]Folder
		var lists [2][]Entry
		for i := range trees {
			dir, err := os.MkdirTemp(top, "") //nolint:usetesting // one folder holds the trees of all the cases
			must(err)
			root, err := os.OpenRoot(dir)
			must(err)
			for _, name := range rapid.SliceOfN(rapid.StringMatching(`([ab]/){0,2}(a|b|a-b)`), 0, 8).Draw(r, "names") {
				// A step that cannot be taken is just left out.
				switch _ = root.MkdirAll(filepath.Dir(name), 0o755); rapid.IntRange(0, 3).Draw(r, "kind") {
				case 0:
					_ = root.Mkdir(name, 0o755)
				case 1:
					_ = root.Symlink(rapid.SampledFrom([]string{"a", "b", "..", "/"}).Draw(r, "target"), name)
				default:
					_ = root.WriteFile(name, rapid.SliceOfN(rapid.Byte(), 0, 1).Draw(r, "data"), rapid.SampledFrom([]os.FileMode{0o644, 0o755, 0o400}).Draw(r, "mode"))
				}
			}
			trees[i] = Folder{Source: dir}
			lists[i], err = trees[i].Scan(t.Context())
			must(errors.Join(err, root.Close(), Check(lists[i])))
		}
		must(trees[0].Apply(Diff(lists[0], lists[1]), contentOf(trees[1]), &cordon.Result{}))
		if got, err := trees[0].Scan(t.Context()); err != nil || Digest(got) != Digest(lists[1]) {
			r.Fatalf("got %+v and %v, want %+v", got, err, lists[1])
		}
	})
}
