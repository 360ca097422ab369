package provenance

import (
	"os"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const commit = `commit() { echo $1 >.envrc; git add -A; git commit -qm $1; }; `

func trusts(t *testing.T, home *fixture.Home, content string) bool {
	t.Helper()
	run := New(home.State, home.Workspace, home.Dir, nil)
	defer run.End()
	history, err := run.History()
	fixture.Must(t, err)
	defer history.Close()
	return history.Has(File{Path: ".envrc", Content: []byte(content + "\n")})
}

func TestOnlyWhatARunMadeIsDistrusted(t *testing.T) {
	const hide = `parent=$(git rev-parse HEAD~); mv .git/objects/${parent:0:2} $OUT/hidden; echo ${parent:0:2} >$OUT/name`
	for name, c := range map[string]struct{ inside, after string }{
		"a commit":          {"commit evil", ""},
		"an amended commit": {"git branch kept; echo evil >.envrc; git commit -qa --amend -m evil", ""},
		"on an old commit":  {"git checkout -q HEAD~; commit evil", ""},
		"with an old date":  {"GIT_COMMITTER_DATE='1990-01-01 0:0Z' commit evil", ""},
		"an older stash":    {"echo evil >.envrc; git stash -q; echo x >.envrc; git stash -q", ""},
		"under a tag":       {"commit evil; git tag -am t t; git reset -q --hard HEAD~", ""},
		"reset outside":     {"commit evil; commit two; commit junk", "git reset -q --hard HEAD~"},
		"supplied later":    {"git branch kept; git gc -q; commit evil; commit x; commit y; " + hide, "cp -r $OUT/hidden/. .git/objects/$(cat $OUT/name)"},
	} {
		for _, crashes := range []bool{false, true} {
			home := fixture.New(t).Repo()
			home.Sh(commit + "commit one; commit two")
			run := New(home.State, home.Workspace, home.Dir, nil)
			fixture.Must(t, run.Begin())
			home.Sh(commit + c.inside)
			if crashes {
				fixture.Must(t, run.note.Close())
			} else {
				run.End()
			}
			home.Sh(c.after)
			if trusts(t, home, "evil") || !trusts(t, home, "one") || !trusts(t, home, "two") {
				t.Errorf("%s, crashes %v: the wrong commits are trusted", name, crashes)
			}
			home.Sh(commit + "commit later")
			if trusts(t, home, "evil") || !trusts(t, home, "later") {
				t.Errorf("%s, crashes %v: the wrong commits are trusted after the user's next", name, crashes)
			}
		}
	}
}

func TestTheLedgerOfARepositoryThatIsLongGoneIsRemoved(t *testing.T) {
	home := fixture.New(t).Repo()
	gone, kept := ledgerOf(home.State, home.Out+"/a b/.git"), ledgerOf(home.State, home.Workspace+"/.git")
	for _, l := range []ledger{gone, kept} {
		fixture.Must(t, l.append(entries{File{}.hash(): tagMade}))
	}
	for _, l := range []ledger{gone, kept} {
		fixture.Must(t, os.Chtimes(l.path, time.Time{}, time.Now().Add(-2*keptAfterGone)))
	}
	fixture.Must(t, ledgerOf(home.State, "/new").append(entries{File{}.hash(): tagMade}))
	home.Sh("test ! -e " + gone.path + " -a -e " + kept.path)
}

func TestALedgerOfALaterVersionTrustsNothing(t *testing.T) {
	home := fixture.New(t).Repo()
	run := New(home.State, home.Workspace, home.Dir, nil)
	defer run.End()
	home.Write(run.ledger.path, "cordon commits 2\n")
	if _, err := run.History(); err == nil {
		t.Error("it was read")
	}
}

func TestARepositoryThatARunMadeIsDistrusted(t *testing.T) {
	home := fixture.New(t)
	run, err := Begin(home.State, home.Workspace, home.Dir)
	fixture.Must(t, err)
	home.Sh(commit + "git init -q; commit evil")
	run.End()
	home.Sh(commit + "commit later")
	if trusts(t, home, "evil") || !trusts(t, home, "later") {
		t.Error("the wrong commits are trusted")
	}
}
