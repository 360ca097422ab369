package filetree

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestAMoveThatIsDeniedKeepsItsSource(t *testing.T) {
	home := fixture.New(t)
	home.Sh("git init -q sub; git -C sub config alias.x '!true'; ln -s a.txt link; touch empty")
	roundTrip(t, home, home.Policy(), "mv a.txt .envrc; mv link .mcp.json; mv sub moved; rm empty; touch cordon.toml", "")
	home.Sh("test -s a.txt -a -L link -a ! -e .envrc -a ! -e empty -a ! -e moved/.git/config -a -e moved/.git/HEAD; grep -q alias sub/.git/config")
}

func TestAWriteThatFailsLosesNothingElse(t *testing.T) {
	home := fixture.New(t)
	here, there := Folder{Source: home.Workspace}, Folder{Source: fixture.Temp(t)}
	home.Sh("cd " + there.Source + "; echo edited >moved; echo z >z")
	before, err := here.Scan(t.Context())
	fixture.Must(t, err)
	after, err := there.Scan(t.Context())
	fixture.Must(t, err)
	full := errors.New("the disk is full")
	err = here.Apply(Diff(before, after), func(e Entry) (io.ReadCloser, error) {
		if e.Path == "moved" {
			return nil, full
		}
		return there.Open(e.Path)
	}, &cordon.Result{})
	if !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
	home.Sh(`test "$(ls -A | xargs)" = "a.txt z"`)
}

func TestAPipeOfTheHostIsNotReplaced(t *testing.T) {
	home := fixture.New(t)
	home.Sh("mkfifo pipe")
	roundTrip(t, home, home.Policy(), "echo x >pipe", "")
	home.Sh("test -p pipe -a -s pipe.conflict-*")
}

func TestFilesOutliveAFolderThatWentMeanwhile(t *testing.T) {
	home := fixture.New(t)
	home.Sh("mkdir -p d/e")
	result := roundTrip(t, home, home.Policy(), "mv a.txt d/e/; echo x >d/f; mkdir new; echo y >new/g", "rm -r d; echo mine >new")
	home.Sh("test -s d.conflict-*/e/a.txt -a -s d.conflict-*/f -a -s new.conflict-*/g -a ! -e d; grep -q mine new")
	if len(result.Conflicts) != 4 {
		t.Errorf("got %q", result.Conflicts)
	}
}

func TestAConflictFileObeysThePolicy(t *testing.T) {
	for name, narrow := range map[string]func(*cordon.Policy){
		"read-only": func(p *cordon.Policy) { p.Mode = cordon.ModeReadOnly },
		"hidden":    func(p *cordon.Policy) { p.Files.Hide = []string{"a.txt"} },
	} {
		home := fixture.New(t)
		policy := home.Policy()
		policy.Files.Write = []string{"a.txt"}
		narrow(&policy)
		if result := roundTrip(t, home, policy, "echo theirs >>a.txt", "echo mine >a.txt"); !slices.Equal(result.Conflicts, []string{"a.txt"}) {
			t.Errorf("%s: got %q", name, result.Conflicts)
		}
		home.Sh(`test "$(ls -A)" = a.txt; grep -qx mine a.txt`)
	}
}

func TestAFileEditedAndMovedToADeniedNameKeepsBothVersions(t *testing.T) {
	for _, script := range []string{
		"echo edit >>a.txt; mv a.txt .envrc",
		"mv a.txt .git/hooks/pre-commit; echo edit >.git/hooks/pre-commit",
		"sed s/a/edit/ a.txt >.mcp.json && rm a.txt",
	} {
		home := fixture.New(t).Repo()
		home.Sh("seq 100 >other; echo x >.git/index.lock; echo s >safe")
		result := roundTrip(t, home, home.Policy(), script+"; rm other .git/index.lock; mv safe moved", "")
		home.Sh(`test "$(cat a.txt)" = a; grep -qx edit a.txt.conflict-*; test -s other -a -s moved`)
		home.Sh("for name in safe .git/index.lock .envrc .mcp.json .git/hooks/pre-commit; do test ! -e $name; done")
		if len(result.Conflicts) != 2 || result.Conflicts[1] != "other" || len(result.Denials) != 1 {
			t.Errorf("%s: got %q and %v", script, result.Conflicts, result.Denials)
		}
	}
}

func TestRemovalsGoAheadWhereNoDeniedFileCanHaveComeFromThem(t *testing.T) {
	for _, script := range []string{"true", "touch .envrc", "git config core.pager x", "mv b .envrc"} {
		home := fixture.New(t).Repo()
		home.Sh("echo b >b")
		if result := roundTrip(t, home, home.Policy(), script+"; rm a.txt", ""); len(result.Conflicts) > 0 {
			t.Errorf("%s: got %q", script, result.Conflicts)
		}
		home.Sh("test ! -e a.txt -a -s b")
	}
}

func TestAReplacedFileKeepsItsHolesAndAttributes(t *testing.T) {
	home := fixture.New(t)
	home.Sh("truncate -s 16M disk")
	fixture.Must(t, unix.Setxattr(home.Workspace+"/disk", "user.tag", []byte("mine"), 0))
	roundTrip(t, home, home.Policy(), "echo x >>disk; truncate -s 20M disk", "")
	home.Sh("test $(stat -c %s disk) = 20971520 -a $(stat -c %b disk) -lt 200")
	if n, err := unix.Getxattr(home.Workspace+"/disk", "user.tag", nil); n != len("mine") {
		t.Errorf("got %d, %v", n, err)
	}
}

func TestASparseCopyHasTheSameBytes(t *testing.T) {
	name := t.TempDir() + "/copy"
	property.Check(t, func(t *rapid.T) {
		file, err := os.Create(name)
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		var want []byte
		err = writeSparse(file, func(to io.Writer) (err error) {
			for _, size := range rapid.SliceOf(rapid.IntRange(1, 3*block)).Draw(t, "writes") {
				data := make([]byte, size)
				data[rapid.IntRange(0, size-1).Draw(t, "at")] = rapid.ByteMax(1).Draw(t, "byte")
				want = append(want, data...)
				_, failure := to.Write(data)
				err = errors.Join(err, failure)
			}
			return err
		})
		if got, _ := os.ReadFile(name); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("got %d bytes for %d: %v", len(got), len(want), err)
		}
	})
}
