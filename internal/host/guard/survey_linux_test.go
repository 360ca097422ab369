package guard

import (
	"os"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestSurveysReadOnlyDirectoriesThatChangedAndMissNothing(t *testing.T) {
	home := fixture.New(t)
	home.Sh("mkdir -p many a/b/{c,d,e,f}; touch many/{1..2100}; git init -q a/old; echo mine >a/old/.git/hooks/pre-push; echo >a/b/d/.git")
	rules, err := access.Compile(home.Policy(), nil)
	fixture.Must(t, err)
	time.Sleep(settledAfter + 50*time.Millisecond)
	memory := home.Out + "/listings"
	run := func(command string) {
		g := New(rules, func() {})
		g.Remember(memory)
		g.Survey(true, home.Workspace)
		home.Sh(command)
		g.Survey(false, home.Workspace)
		g.Sweep()
	}
	rereads := func() (read bool) {
		loadListings(memory).of(home.Workspace+"/many", func(string) (listing, int) {
			read = true
			return listing{}, -1
		})
		return read
	}
	if run("true"); rereads() {
		t.Error("an unchanged directory is read again")
	}

	run(`echo planted >a/old/.git/hooks/pre-commit; touch -r a/b/c ref; git init -q a/b/c; echo planted >a/b/c/.git/hooks/pre-commit; touch -r ref a/b/c
		echo "gitdir: $HOME/.ssh" >a/b/d/.git; git init -q a/b/e/new; echo planted >a/b/e/new/.git/hooks/pre-commit; chmod 0 a/b/e`)
	home.Sh(`chmod 755 a/b/e; test -z "$(find . -name pre-commit)"; test $(find . -name '*.set-aside-*' | wc -l) = 4; grep mine a/old/.git/hooks/pre-push`)

	whole, err := os.ReadFile(memory)
	fixture.Must(t, err)
	for _, damaged := range []string{"", string(whole[:len(whole)/2]), string(whole[:30]) + "\xff" + string(whole[31:])} {
		if home.Write(memory, damaged); !rereads() {
			t.Errorf("a damaged file of %d bytes is believed", len(damaged))
		}
	}
}
