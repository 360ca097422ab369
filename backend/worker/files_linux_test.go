package worker

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestOnlyMissingContentIsSent(t *testing.T) {
	r := viaSocket(t)
	var wanted atomic.Int64
	r.through(func(x *relay) {
		if x.message.Want != nil {
			wanted.Store(int64(len(x.message.Want.Sums)))
		}
	})
	for _, step := range []struct {
		change string
		sent   int64
	}{
		{"head -c 3000000 /dev/urandom >big; cp big twin; touch empty", 2}, {"", 0}, {"echo new >new; mv twin moved", 1},
		{"echo b >" + r.server.StateDir + "/contents/$(sha256sum <a.txt | cut -c-64)", 1}, {"", 0},
	} {
		r.Sh(step.change)
		result := r.works("cat * | sha256sum")
		r.expect(wanted.Load() == step.sent && result.Stdout == r.Sh("cat * | sha256sum"), result, fmt.Sprint(step, " and not ", wanted.Load()))
	}
	r.works("echo x >>a.txt; cp big back")
	r.Sh("cmp big back; rm back; echo a >a.txt")
	r.expect(r.works("cat a.txt").Stdout == "a\n" && wanted.Load() == 0, nil, "a cache that the command did not change")
}

func TestTheCacheIsBounded(t *testing.T) {
	c, err := openCache(t.TempDir(), 8*block)
	fixture.Must(t, err)
	for i := range 50 {
		text := fmt.Sprint(i)
		e := filetree.Entry{Size: int64(len(text)), Sum: fmt.Sprintf("%x", sha256.Sum256([]byte(text)))}
		fixture.Must(t, c.of("").add(e, strings.NewReader(text), func(io.ReaderAt) error { return nil }))
		if kept, _ := os.ReadDir(c.dir); len(kept) > 8 || len(kept) < min(i+1, 6) {
			t.Fatalf("it holds %d", len(kept))
		}
	}
}

func TestWhatACommandLocksIsNotTakenForRemoved(t *testing.T) {
	r := viaSocket(t)
	r.Write("$WS/d/f", "f\n")
	result := r.works("chmod 0 d a.txt .")
	r.expect(slices.Equal(result.Changed, []string{"a.txt"}), result, "one change of mode")
	r.Sh("grep f d/f; test $(stat -c %a a.txt) = 0; chmod 600 a.txt; grep a a.txt")
}

func TestAHiddenFileIsNotSentUntilItIsGranted(t *testing.T) {
	r := viaSocket(t)
	r.Write("$WS/sub/a[1].pem", fixture.FakeKey)
	r.policy.Files.Hide = []string{"~/*/sub/*.pem"}
	result := r.run(r.shell("cat sub/*.pem"))
	r.expect(result.Stdout == "" && len(result.Denials) == 1 && result.Denials[0].Target == r.Workspace+"/sub/a[1].pem" && result.Elevation != nil, result, "a denial in this host's paths")
	r.Sh("if grep -r " + fixture.FakeKey + " " + r.server.StateDir + "; then exit 1; fi")
	r.policy = access.Widen(r.policy, *result.Elevation)
	result = r.works("cat sub/*.pem")
	r.expect(result.Stdout == fixture.FakeKey && slices.Contains(result.Enforcement.Missing, "outside-denials"), result, "the file")
	result = r.run(r.shell("for f in sub/*.pem; do echo x >$f; done"))
	r.expect(result.Restricted && result.Elevation == nil && len(result.Changed) == 0, result, "no writing on a grant to read")
}

func TestGitWorksInTheCopy(t *testing.T) {
	r := viaSocket(t)
	r.Repo().Sh(`git config core.pager cat; printf '#!/bin/sh\necho hooked' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit`)
	for i := range 3 {
		result := r.works(fmt.Sprintf("git config user.name T%d; git config user.email t@example.test; echo x >>a.txt; git commit -qam more", i))
		r.expect(result.Stderr == "hooked\n" && len(result.SetAside) == 0, result, "the hook to run and to stay")
	}
	r.Sh("test $(git rev-list --count HEAD) = 4; test -x .git/hooks/pre-commit; git fsck")
	for _, script := range []string{"git config core.fsmonitor ./watch", "rm .git/hooks/pre-commit", "echo x >>.git/hooks/pre-commit"} {
		result := r.run(r.shell(script))
		r.expect(result.Restricted, result, "a denial for "+script)
	}
	r.Sh(`test "$(.git/hooks/pre-commit)" = hooked; if grep fsmonitor .git/config; then exit 1; fi`)
}

func TestAFileThatChangedOnBothSidesIsKeptTwice(t *testing.T) {
	r := viaSocket(t)
	prepared, err := r.backend.Prepare(t.Context(), r.shell("echo theirs >a.txt"), r.policy)
	fixture.Must(t, err)
	defer prepared.Close()
	r.Write("$WS/a.txt", "ours\n")
	result, err := prepared.Run(t.Context())
	fixture.Must(t, err)
	r.expect(len(result.Conflicts) == 1, result, "a conflict")
	r.Sh("grep ours a.txt; grep theirs " + result.Conflicts[0])
}

func TestASwappedInterpreterIsAMismatch(t *testing.T) {
	for _, open := range []func(testing.TB, string) *rig{
		func(tb testing.TB, _ string) *rig { return viaChild(tb) }, //nolint:thelper // no helper
		func(tb testing.TB, bin string) *rig { //nolint:thelper // no helper
			return viaSocket(tb, func(r *rig) { r.server.Interpreters, r.server.Policy.Files.Read = []string{"zsh"}, []string{bin} })
		},
	} {
		bin := fixture.Temp(t)
		install := func(says string) {
			fixture.Must(t, os.WriteFile(bin+"/zsh", []byte("#!/bin/sh\necho "+says+"\n"), 0o755))
		}
		install("one")
		t.Setenv("PATH", bin+":"+fixture.Path())
		r := open(t, bin)
		for name, want := range map[string]bool{"zsh": true, "no-such-program": false} {
			if has, err := r.backend.HasInterpreter(t.Context(), name); has != want || err != nil {
				t.Errorf("%s: got %v and %v", name, has, err)
			}
		}
		cmd := cordon.Command{Args: []string{"zsh"}, Env: []string{"PATH=" + os.Getenv("PATH")}}
		r.expect(r.run(cmd).Stdout == "one\n", nil, "the first program")
		install("two")
		r.fails(t.Context(), cmd, cordon.FailureMismatch, before)
		r.expect(r.run(cmd).Stdout == "two\n", nil, "the new program, once that has been reported")

		prepared, err := r.backend.Prepare(t.Context(), cmd, r.policy)
		fixture.Must(t, err)
		install("six")
		if _, err := prepared.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "other interpreters than it announced; the command may have run") {
			t.Errorf("got %v", err)
		}
	}
}
