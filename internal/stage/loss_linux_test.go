package stage

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/fixture"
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
