package runner

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAGrantNeedsAPersonATimeToComeAndTheFilesThatWereReviewed(t *testing.T) {
	s := newRig(t)
	s.revoke()
	for words, spoil := range map[string]func(*SkillGrant){
		"who gives it":          func(g *SkillGrant) { g.By = "" },
		"cannot stand until":    func(g *SkillGrant) { g.Expires = g.Time.Add(-time.Hour) },
		"while it was reviewed": func(g *SkillGrant) { g.Digest = strings.Repeat("0", len(g.Digest)) },
		"has no script":         func(g *SkillGrant) { g.Script = "none.sh" },
	} {
		g := s.granted
		spoil(&g)
		if _, err := s.GrantSkill(t.Context(), g); gate(err) == "" || !strings.Contains(err.Error(), words) {
			t.Errorf("want %q, got %v", words, err)
		}
		s.refused(cordon.GateGrant, "revoked")
	}
	// The second replaces the first, so one revocation is enough.
	for range 2 {
		_, err := s.GrantSkill(t.Context(), s.granted)
		fixture.Must(t, err)
	}
	if grants, err := s.SkillGrants(t.Context(), "demo"); len(grants) != 1 || grants[0].By != "ann" || grants[0].Time.IsZero() {
		t.Fatalf("got %+v, %v", grants, err)
	} else if _, err := s.as("other").RevokeSkill(t.Context(), grants[0].ID, "eve"); gate(err) != cordon.GateArguments {
		t.Errorf("another tenant's revocation: %v", err)
	}
	s.runs()
}

func TestWhatChangesWhileThePersonThinksIsCaught(t *testing.T) {
	edit := func(s *rig) { s.Write("$HOME/demo/scripts/run.sh", "false\n") }
	for words, change := range map[string]func(*rig){
		"revoked": (*rig).revoke, "expired": (*rig).expire, "scripts/run.sh": edit,
		"changed since this call": func(s *rig) { edit(s); s.grant(SkillGrant{}) },
	} {
		s := newRig(t)
		s.asking()
		s.runs()
		s.Approver = ApproverFunc(func(context.Context, Request) (Answer, error) {
			change(s)
			return Answer{Approved: true}, nil
		})
		s.refused(cordon.GateGrant, words)
	}
}

func TestAnElevationIsOfTheFilesThatRan(t *testing.T) {
	s := newRig(t)
	id := s.runs().ID
	s.Write("$HOME/demo/scripts/run.sh", "false\n")
	s.grant(SkillGrant{})
	if _, err := s.Elevate(t.Context(), Elevation{Run: id}); gate(err) != cordon.GateGrant || s.backend.runs != 1 {
		t.Errorf("%d starts and %v", s.backend.runs, err)
	}
	comparison, err := s.Replay(t.Context(), Replay{Run: id, Policy: s.policy})
	if err != nil || !slices.Contains(comparison.Notes, "the skill's files are not those of the recorded run") {
		t.Errorf("got %+v, %v", comparison, err)
	}
}

func TestWhatASkillAsksForHoldsOnlyBelowTheCeiling(t *testing.T) {
	s := newRig(t)
	s.grant(SkillGrant{Asks: Asks{ReadOnly: true, Grant: cordon.Grant{Write: []string{"~/out", "~/.ssh", "build"}}}})
	if !slices.Equal(s.granted.Withheld.Write, []string{s.Dir + "/.ssh"}) {
		t.Errorf("withheld: %+v", s.granted.Withheld)
	}
	writes := func(want ...string) {
		t.Helper()
		s.runs()
		if p := s.backend.policy; p.Mode != cordon.ModeReadOnly || !slices.Equal(slices.Sorted(slices.Values(p.Files.Write)), want) {
			t.Errorf("it ran in %s mode and could write %q", p.Mode, p.Files.Write)
		}
	}
	writes(s.Out, s.Workspace+"/build")
	// A relative path moves with the workspace.
	s.Sh("mkdir ~/second")
	s.policy = cordon.DefaultPolicy(s.Dir + "/second")
	writes(s.Out, s.Dir+"/second/build")
	s.policy.Ceiling.Write = []string{s.Dir + "/second"}
	writes(s.Dir + "/second/build")
}

func TestALimitComesFromTheCallThenTheSkillThenThePolicy(t *testing.T) {
	s := newRig(t)
	for _, c := range []struct{ call, skill, policy, want time.Duration }{
		{0, 0, 0, 120}, {0, 0, 3, 3}, {0, 5, 3, 5}, {7, 5, 3, 7}, {1, 5, 3, 1},
	} {
		s.script.Limits.Timeout, s.policy.Limits.Timeout = c.call*time.Second, c.policy*time.Second
		s.grant(SkillGrant{Asks: Asks{Limits: cordon.Limits{Timeout: c.skill * time.Second}}})
		if s.runs(); s.backend.policy.Limits.Timeout != c.want*time.Second {
			t.Errorf("%d: got %v", c, s.backend.policy.Limits.Timeout)
		}
	}
}

func TestASkillKeepsWhatThePolicyAcceptsAsUnconfined(t *testing.T) {
	policy := cordon.Policy{Workspace: t.TempDir(), AcceptUnconfined: []string{"reads"}}
	shaped := Asks{Hide: []string{"secret"}}.shape(policy, cordon.Limits{})
	if len(shaped.AcceptUnconfined) != 1 || len(shaped.Files.Hide) != 1 {
		t.Errorf("accepts %q and hides %q", shaped.AcceptUnconfined, shaped.Files.Hide)
	}
}
