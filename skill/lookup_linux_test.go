package skill

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

// crowd makes the level below dir too wide to be read for nothing.
func crowd(home *fixture.Home, dir string) {
	for i := range spareFolders + 1 {
		write(home, fmt.Sprintf("%s/other-%d", dir, i))
	}
}

func lookup(t *testing.T, sources Sources, name string) *Set {
	t.Helper()
	set, err := Lookup(t.Context(), sources, name)
	fixture.Must(t, err)
	return set
}

// plant draws skills that clash, are misnamed, nameless, broken, nested and linked, in two places and beside them.
func plant(t *rapid.T, top string) {
	word := rapid.SampledFrom([]string{"x", "x", "X", "y", "z"})
	path := rapid.Custom(func(t *rapid.T) string {
		place := rapid.SampledFrom([]string{"first", "second", "beside"}).Draw(t, "place")
		return filepath.Join(top, place, strings.Join(rapid.SliceOfN(word, 1, 3).Draw(t, "folders"), "/"))
	})
	dirs := rapid.SliceOfN(path, 3, 12).Draw(t, "skills")
	for _, dir := range dirs {
		own := matter(filepath.Base(dir))
		text := rapid.SampledFrom([]string{own, own, matter("x"), matter("y"), matter(""), "broken"}).Draw(t, "text")
		if os.MkdirAll(dir, 0o700) != nil || os.WriteFile(dir+"/SKILL.md", []byte(text), 0o600) != nil {
			t.Fatalf("%s cannot be made", dir)
		}
	}
	for _, link := range rapid.SliceOfN(path, 0, 8).Draw(t, "links") {
		target := rapid.SampledFrom(dirs).Draw(t, "target") + rapid.SampledFrom([]string{"", "", "/.."}).Draw(t, "above")
		_, _ = os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(target, link) // the name may be taken
	}
}

func TestALookupAndTheListingAgree(t *testing.T) {
	home := fixture.New(t)
	stored := open(t, home, "")
	write(home, "$WS/z")
	_, err := Put(t.Context(), stored, home.Workspace+"/z", "ann")
	fixture.Must(t, err)
	property.Check(t, func(r *rapid.T) {
		top := t.TempDir()
		plant(r, top)
		sources := Sources{Dirs: []string{top + "/first", top + "/second"}, Store: stored}
		all := discover(t, sources)
		for _, name := range []string{"x", "X", "y", "Y", "z", "none", "../x"} {
			want, wantErr := all.Find(name)
			for _, spare := range []int{0, 3, spareFolders} {
				set, err := lookupSparing(t.Context(), sources, name, spare)
				fixture.Must(t, err)
				got, err := set.Find(name)
				if spare < spareFolders && got.Name == name {
					got.Shadows = want.Shadows
				}
				if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(err, wantErr) {
					r.Fatalf("%q, sparing %d: got %+v and %v, want %+v and %v", name, spare, got, err, want, wantErr)
				}
			}
		}
	})
}

func TestALookupLeavesACrowdUnreadAndStillNamesTheLosers(t *testing.T) {
	home := fixture.New(t)
	const flat, grouped = "$HOME/.agents/skills", "$HOME/.claude/skills/group"
	crowd(home, flat)
	crowd(home, grouped)
	write(home, flat+"/x", grouped+"/x")
	home.Write("$WS/.agents/skills/x/SKILL.md", "broken")
	sources := Sources{Workspace: home.Workspace, Home: home.Dir, Store: open(t, home, "")}
	for _, dir := range []string{"/x", "/other-1"} {
		_, err := Put(t.Context(), sources.Store, home.Expand(flat+dir), "ann")
		fixture.Must(t, err)
	}
	if w := search(t.Context(), sources, "x", spareFolders); len(w.byName) != 1 {
		t.Errorf("it read %d skills", len(w.byName))
	}
	losers := []string{home.Expand(grouped + "/x"), "the stored skill x", home.Workspace + "/.agents/skills/x"}
	if set := lookup(t, sources, "x"); names(set) != "x" || set.Skills[0].Dir != home.Expand(flat+"/x") || !slices.Equal(set.Skills[0].Shadows, losers) {
		t.Errorf("got %+v", set)
	}
}

func TestAHiddenSkillThatWasLookedUpIsAnsweredAsInTheListing(t *testing.T) {
	home := fixture.New(t)
	write(home, "$OUT/secret", "$OUT/plain")
	policy := cordon.Policy{Workspace: home.Workspace, Files: cordon.Files{Hide: []string{home.Out + "/secret"}}}
	view, err := lookup(t, Sources{Dirs: []string{home.Out}}, "secret").View(policy)
	fixture.Must(t, err)
	if _, err := view.Open(t.Context(), "secret"); !refused(err, cordon.GateArguments, "the skills are plain") {
		t.Errorf("got %v", err)
	}
}

func TestASkillThatIsReachedTwiceCountsOnce(t *testing.T) {
	home := fixture.New(t)
	write(home, "$OUT/group/own", "$OUT/node_modules/packaged", "$WS/far")
	home.Sh("cd $OUT; ln -s group/own alias; ln -s node_modules/packaged; mkdir a b; ln -s $WS/far a; ln -s $WS/far b")
	if set := discover(t, Sources{Dirs: []string{home.Out}}); names(set) != "far own packaged" || len(set.Warnings) > 0 {
		t.Errorf("got %+v", set)
	}
}
