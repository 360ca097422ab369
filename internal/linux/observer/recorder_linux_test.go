package observer

import (
	"slices"
	"sync"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/linux/fileview"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func report(t *testing.T, home *fixture.Home, r *Recorder, anew bool) (result cordon.Result) {
	t.Helper()
	rules, err := access.Compile(home.Policy(), nil)
	fixture.Must(t, err)
	r.Report(&result, rules, anew)
	return result
}

func write(target string) cordon.Denial { return cordon.Denial{Op: cordon.OpWrite, Target: target} }

func TestOnlyFilesThatEndUpDifferentAreChanges(t *testing.T) {
	home := fixture.New(t)
	home.Sh("mkdir .git; touch same edited removed")
	listing, silent := NewRecorder(true), NewRecorder(false)
	for _, name := range []string{"same", "edited", "removed", "passing", "new", "new/file", "empty", ".git/index"} {
		listing.Changing(&fileview.Place{Path: home.Workspace + "/" + name})
		silent.Changing(&fileview.Place{Path: home.Workspace + "/" + name})
	}
	home.Sh("echo >edited; mkdir new empty; touch passing new/file .git/index; rm removed passing")
	want := []string{"edited", "empty", "new/file", "removed", ".git/index"}
	if got := report(t, home, listing, true).Changed; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, r := range []*Recorder{listing, silent} {
		if got := report(t, home, r, false).Changed; got == nil || len(got) > 0 {
			t.Errorf("got %#v, want an empty list", got)
		}
	}
}

func TestADenialIsWithdrawnIfTheCommandDoesWithout(t *testing.T) {
	r := NewRecorder(true)
	r.LinkDenied(write("/copied"), "/w/1")
	r.LinkDenied(write("/not-copied"), "/w/2")
	r.Denied(write("/also-written"))
	r.LinkDenied(write("/also-written"), "/w/3")
	r.Denied(write("/tmp/own"))
	r.Denied(write("/w/host"))
	for _, path := range []string{"/w/1", "/w/3", "/w/host"} {
		r.Creating(&fileview.Place{Path: path, Verdict: access.Verdict{Store: access.Host}})
	}
	r.Creating(&fileview.Place{Path: "/tmp/own", Verdict: access.Verdict{Store: access.Private}})
	r.SetAside("/w/.envrc", "/w/.envrc.aside")
	result := report(t, fixture.New(t), r, false)
	var got []string
	for _, denial := range result.Denials {
		got = append(got, denial.Target)
	}
	if want := []string{"/w/.envrc", "/not-copied", "/also-written", "/w/host"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if !slices.Equal(result.SetAside, []string{"/w/.envrc.aside"}) {
		t.Errorf("set aside: %q", result.SetAside)
	}
}

func TestDenialsMayComeFromSeveralGoroutines(t *testing.T) {
	r := NewRecorder(true)
	var sources sync.WaitGroup
	for range 4 {
		sources.Go(func() {
			for range 1000 {
				r.Denied(write("/a"))
			}
		})
	}
	sources.Wait()
	if got := report(t, fixture.New(t), r, false).Denials; len(got) != 1 || got[0].Count != 4000 {
		t.Errorf("got %+v", got)
	}
}
