package gitobject

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

// history makes trees that are alike, so that a pack stores them as deltas.
const history = `for i in $(seq 40); do echo $i >"file $i"; done
	for i in $(seq 12); do echo $i >.envrc; git add -A; git commit -qm $i; done; git tag -am tag v1; echo x >.envrc; git stash -q`

// versions reads .envrc's ID in each commit behind HEAD's branch.
func versions(gitDir string, tip ID) (ids []string) {
	store := Open(gitDir)
	defer store.Close()
	for next := []ID{tip}; len(next) > 0; {
		commit, err := store.Commit(next[0])
		if err != nil {
			return ids
		}
		if entry, err := store.Entry(commit.Tree, ".envrc"); err == nil && entry.Mode == ModeFile {
			ids = append(ids, string(entry.ID))
		}
		next = commit.Parents
	}
	return ids
}

func TestItReadsWhatGitReads(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		for _, pack := range []string{"true", "git gc -q", "git -c repack.useDeltaBaseOffset=false repack -qadf"} {
			home := fixture.New(t)
			home.Sh("git init -q --object-format=" + format + "; " + history + "; " + pack)
			gitDir := home.Workspace + "/.git"
			refs := map[string]ID{}
			for _, ref := range Refs(gitDir) {
				refs[ref.Name] = ref.ID
			}
			for line := range strings.Lines(home.Sh("git show-ref")) {
				id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
				if refs[name] != ID(id) {
					t.Errorf("%s, %s: %s is at %q, want %s", format, pack, name, refs[name], id)
				}
			}
			want := strings.Fields(home.Sh("for c in $(git rev-list HEAD); do git rev-parse $c:.envrc; done"))
			if got := versions(gitDir, refs["refs/tags/v1"]); strings.Join(got, " ") != strings.Join(want, " ") {
				t.Errorf("%s, %s: got %v, want %v", format, pack, got, want)
			}
		}
	}
}

func TestADamagedPackGivesNothingFalse(t *testing.T) {
	home := fixture.New(t)
	home.Sh("git init -q; " + history + "; git gc -q; chmod -R u+w .git")
	gitDir, tip := home.Workspace+"/.git", ID(strings.TrimSpace(home.Sh("git rev-parse HEAD")))
	whole := strings.Join(versions(gitDir, tip), " ")
	files, _ := filepath.Glob(gitDir + "/objects/pack/*.[ip][da]*")
	property.Check(t, func(t *rapid.T) {
		path := rapid.SampledFrom(files).Draw(t, "file")
		data, _ := os.ReadFile(path)
		damaged := []byte(string(data))
		for range rapid.IntRange(1, 8).Draw(t, "bytes") {
			damaged[rapid.IntRange(0, len(data)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "value")
		}
		home.Write(path, string(damaged))
		defer home.Write(path, string(data))
		for _, id := range versions(gitDir, tip) {
			if !strings.Contains(whole, id) {
				t.Fatalf("%s is in no commit", id)
			}
		}
	})
}

func TestAnyDeltaIsBounded(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		base, delta := rapid.SliceOf(rapid.Byte()).Draw(t, "base"), rapid.SliceOf(rapid.Byte()).Draw(t, "delta")
		if size := len(applyDelta(base, delta)); size > len(delta)*(len(base)+1) {
			t.Fatalf("%d bytes", size)
		}
	})
}
