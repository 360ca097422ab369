package winacl

import (
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

// The runs overlap, so each has the entries of all the others on the disk.
func TestEachRunWritesJustWhereItsOwnRulesSay(t *testing.T) {
	home := fixture.New(t)
	var places []string
	for _, name := range []string{"ws", "ws/a", "ws/a/b", "ws/a/b/c", "ws/.vscode", "ws/.git", "ws/.git/hooks", "out", "out/x", "out/x/y"} {
		places = append(places, home.Dir+"/"+name)
		fixture.Must(t, os.MkdirAll(home.Dir+"/"+name, 0o700))
	}
	some := rapid.SliceOfN(rapid.SampledFrom(places), 0, 3)
	property.Check(t, func(t *rapid.T) {
		temp := home.State + "/tmp"
		disk, checks := newModel(append(places, temp)...), []func(){}
		for range 3 {
			policy := cordon.DefaultPolicy(rapid.SampledFrom([]string{places[0], places[1], home.Out}).Draw(t, "workspace"))
			policy.Mode = rapid.SampledFrom([]cordon.Mode{cordon.ModeReadOnly, cordon.ModeWorkspaceWrite}).Draw(t, "mode")
			policy.Files = cordon.Files{Write: some.Draw(t, "write"), Hide: some.Draw(t, "hide"), Protect: append(some.Draw(t, "protect"), ".vscode", ".envrc")}
			rules, err := access.Compile(policy, nil)
			if err != nil {
				continue // the workspace is hidden
			}
			plan := Draw(rules.Nodes, home.State, temp, Fresh(), disk.exists)
			for _, e := range plan.Entries {
				if err := disk.Edit(e.Path, func(list DACL, folder bool) (DACL, error) { return list.edited(e, folder, true) }); err != nil {
					t.Fatal(err)
				}
			}
			checks = append(checks, func() { agree(t, disk, rules, plan, places, temp) })
		}
		for _, check := range checks {
			check()
		}
	})
}

func agree(t *rapid.T, disk *model, rules *access.Rules, plan Plan, places []string, temp string) {
	for _, path := range places {
		want := rules.At(path).WritesHost()
		if disk.grants(plan.SIDs, path+"/new", rightsData) != want || disk.grants(plan.SIDs, path, rightDelete) != want {
			t.Fatalf("%s: want writable = %v in %+v", path, want, plan)
		}
		if disk.grants(plan.SIDs, path, rightDeleteChild|rightsSecurity) {
			t.Fatalf("%s has a right that undoes protection", path)
		}
		if outer := paths.Parent(path); !want && rules.At(outer).WritesHost() && (!slices.Contains(plan.Held, path) || !slices.Contains(plan.Held, outer)) {
			t.Fatalf("%s can be swapped", path)
		}
	}
	absent := rules.Workspace + "/.envrc"
	if rules.At(rules.Workspace).WritesHost() != slices.ContainsFunc(plan.Watched, func(n access.Node) bool { return n.Path == absent }) {
		t.Fatalf("%s: watched %v", absent, plan.Watched)
	}
	if !disk.grants(plan.SIDs, temp+"/new", rightsData) {
		t.Fatal("the temp folder is closed")
	}
}

func TestAGrantOfWhatIsNotThereIsNamed(t *testing.T) {
	nodes := []access.Node{{Path: "/"}, {Path: "C:/new", Verdict: access.Verdict{Write: true}, Granted: true}}
	if plan := Draw(nodes, "C:/s", "C:/s/tmp", Fresh(), newModel().exists); !slices.Equal(plan.Absent, []string{"C:/new"}) || len(plan.Entries) != 1 {
		t.Errorf("got %+v", plan)
	}
}

func TestSIDsFollowTheFolderAndNotItsSpelling(t *testing.T) {
	if derive("C:/s", "C:/Work/a") != derive(`c:\S`, `c:\work\A`) || derive("C:/s", "C:/a") == derive("C:/t", "C:/a") || derive("C:/s", "C:/ı") == derive("C:/s", "C:/i") {
		t.Error("the wrong paths share a SID")
	}
	property.Check(t, func(t *rapid.T) {
		folder := rapid.String().Draw(t, "folder")
		sid, back := derive("C:/s", folder), SID{}
		if back.UnmarshalText([]byte(sid.String())) != nil || back != sid || sid == derive("C:/s", folder+"x") || back.UnmarshalText([]byte(sid.String()+"-1")) == nil {
			t.Fatalf("%s came back as %s", sid, back)
		}
	})
}

func TestEditingKeepsTheOrderAndComesUndone(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		list, entries := usual, []Entry{}
		for i, deny := range rapid.SliceOfN(rapid.Bool(), 1, 6).Draw(t, "denies") {
			entries = append(entries, Entry{SID: SID{uint32(i)}, Deny: deny})
			list, _ = list.edited(entries[i], true, true)
			if again, err := list.edited(entries[i], true, true); again != nil || err != nil {
				t.Fatalf("it was added twice: %v", err)
			}
		}
		aces, _ := list.aces()
		rank := func(ace []byte) int { return int(ace[1]&flagInherited) - int(ace[0]) }
		if !slices.IsSortedFunc(aces, func(a, b []byte) int { return rank(a) - rank(b) }) {
			t.Fatalf("out of order: %x", aces)
		}
		if _, err := list[:rapid.IntRange(0, len(list)-1).Draw(t, "cut")].edited(entries[0], true, true); err == nil {
			t.Fatal("a part of a list was taken")
		}
		for _, e := range rapid.Permutation(entries).Draw(t, "order") {
			list, _ = list.edited(e, true, false)
		}
		if !slices.Equal(list, usual) {
			t.Fatalf("left %x", list)
		}
	})
}
