package skill

import (
	"reflect"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAStoredSkillOutlastsItsFolderForOneTenant(t *testing.T) {
	home := fixture.New(t)
	s, other := open(t, home, "a"), open(t, home, "b")
	write(home, "$OUT/x")
	home.Write("$OUT/x/cordon.toml", `mode = "read-only"`)
	// The second put takes the place of the first.
	var want *Contents
	for _, change := range []string{"mkdir scripts empty; touch scripts/old.sh", "mv scripts/old.sh scripts/new.sh; chmod +x scripts/*"} {
		home.Sh("cd $OUT/x; " + change)
		_, err := Put(t.Context(), s, home.Out+"/x", "ann")
		fixture.Must(t, err)
		want, err = discover(t, Sources{Dirs: []string{home.Out}}).Open(t.Context(), "x")
		fixture.Must(t, err)
	}
	home.Sh("rm -r $OUT/x")
	want.Source, want.Dir = FromStore, ""
	got, err := discover(t, Sources{Store: s}).Open(t.Context(), "x")
	if err != nil || !reflect.DeepEqual(got, want) || got.Files != 3 || !got.Asks.ReadOnly || got.Instructions != "Steps.\n" || len(got.Scripts) != 1 {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}

	if err := Remove(t.Context(), other, "x", "eve"); !refused(err, cordon.GateArguments, "are none") || names(discover(t, Sources{Store: other})) != "" {
		t.Errorf("another tenant: %v", err)
	}
	if err := Remove(t.Context(), s, "../x", "ann"); !refused(err, cordon.GateArguments, "stored ones are x") {
		t.Errorf("a wrong name: %v", err)
	}
	fixture.Must(t, Remove(t.Context(), s, "x", "ann"))
	if left := names(discover(t, Sources{Store: s})); left != "" {
		t.Errorf("%q is left", left)
	}
}

func TestPutRefusesAPathAsNameAndWhatCannotBeGranted(t *testing.T) {
	home := fixture.New(t)
	s := open(t, home, "")
	write(home, "$OUT/x")
	good, err := Put(t.Context(), s, home.Out+"/x", "ann")
	fixture.Must(t, err)
	for _, name := range []string{"../x", "/x", "a/b", `a\b`, "..", ".", "-x"} {
		home.Write("$OUT/x/SKILL.md", matter("'"+name+"'"))
		if _, err := Put(t.Context(), s, home.Out+"/x", "ann"); !refused(err, cordon.GateArguments, "name") {
			t.Errorf("%q: %v", name, err)
		}
	}
	write(home, "$OUT/x")
	home.Write("$OUT/x/cordon.toml", "mode = read-only")
	if _, err := Put(t.Context(), s, home.Out+"/x", "ann"); !refused(err, cordon.GatePolicy, "cordon.toml:1") {
		t.Errorf("a slip: %v", err)
	}
	set := discover(t, Sources{Store: s})
	if kept, err := set.Open(t.Context(), "x"); err != nil || kept.Digest != good.Digest || names(set) != "x" {
		t.Errorf("the store has %q: %+v, %v", names(set), kept, err)
	}
}
