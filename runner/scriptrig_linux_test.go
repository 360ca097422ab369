package runner

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/store"
)

// A rig is a granted skill, and a call of it that runs until a test changes something.
type rig struct {
	*testing.T
	*fixture.Home
	*Runner
	backend *spy
	granted SkillGrant

	script Script
	cmd    cordon.Command
	policy cordon.Policy
}

func newRig(t *testing.T) *rig {
	t.Helper()
	home, backend, r := setUp(t)
	t.Setenv("PATH", "/usr/bin:/bin")
	r.Scripts = DefaultScripts()
	s := &rig{T: t, Home: home, Runner: r, backend: backend, policy: home.Policy()}
	s.script = Script{Skill: "demo", Dir: home.Dir + "/demo", Path: "run.sh"}
	for _, name := range []string{"SKILL.md", "notes.txt", "scripts/run.sh", "scripts/other.sh"} {
		s.Write("$HOME/demo/"+name, "true\n")
	}
	s.grant(SkillGrant{})
	return s
}

// grant ends the earlier grants, and grants the files as they are now.
func (s *rig) grant(g SkillGrant) {
	s.Helper()
	s.revoke()
	tree, err := s.skillTree(s.Context(), s.script.Skill, s.script.Dir)
	fixture.Must(s, err)
	g.Skill, g.Dir, g.Digest, g.By = s.script.Skill, s.script.Dir, tree.Digest(), "ann"
	g, err = s.ReviewSkill(s.Context(), g, s.policy)
	fixture.Must(s, err)
	s.granted, err = s.GrantSkill(s.Context(), g)
	fixture.Must(s, err)
}

func (s *rig) revoke() {
	s.Helper()
	grants, err := s.SkillGrants(s.Context(), "")
	fixture.Must(s, err)
	for _, g := range grants {
		_, err := s.RevokeSkill(s.Context(), g.ID, "bob")
		fixture.Must(s, err)
	}
}

// expire stores the grant again with a time that has passed, so that no test races a clock.
func (s *rig) expire() {
	g := s.granted
	g.ID, g.Expires = trail.NewID(), time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)
	row, event, err := storedGrant{Format: grantFormat, SkillGrant: g}.encode()
	fixture.Must(s, errors.Join(err, s.trail().GrantSkill(s.Context(), row, g.By, event, []string{s.granted.ID})))
}

// as returns the rig of another tenant on the same state folder.
func (s *rig) as(tenant string) *rig {
	other, r := *s, *s.Runner
	other.Runner, r.Store = &r, store.New(s.State, store.Options{Tenant: tenant})
	s.Cleanup(func() { fixture.Must(s, r.Store.Close()) })
	return &other
}

func (s *rig) call() (*cordon.Result, error) {
	return s.RunScript(s.Context(), s.script, s.cmd, s.policy)
}

func (s *rig) last() trail.Run {
	s.Helper()
	runs, err := s.trail().Runs(s.Context(), 1)
	if err != nil || len(runs) == 0 {
		s.Fatalf("nothing is on record: %v", err)
	}
	return runs[0]
}

// runs makes the call, which must start once.
func (s *rig) runs() *cordon.Result {
	s.Helper()
	before := s.backend.runs
	result, err := s.call()
	if err != nil || s.backend.runs != before+1 {
		s.Fatalf("%d starts and %v", s.backend.runs-before, err)
	}
	return result
}

// refused makes the call, which must stop at this gate, on record, and start nothing.
func (s *rig) refused(at cordon.Gate, words string) {
	s.Helper()
	before := s.backend.runs
	earlier, _ := s.trail().Runs(s.Context(), 0)
	result, err := s.call()
	if gate(err) != at || !strings.Contains(err.Error(), words) || result != nil || s.backend.runs != before {
		s.Fatalf("want %s with %q; got %d starts and %q with %v", at, words, s.backend.runs-before, gate(err), err)
	}
	now, _ := s.trail().Runs(s.Context(), 0)
	run := s.last()
	if len(now) != len(earlier)+1 || run.Status != trail.StatusRefused || run.Error.Gate != at ||
		!strings.Contains(run.Error.Error(), words) || run.Script == nil || run.Script.Skill != s.script.Skill {
		s.Fatalf("%d new on record, the last %.2000s", len(now)-len(earlier), fixture.JSON(run))
	}
}

// words are the arguments that the last script got.
func (s *rig) words() []string { return s.backend.cmd.Args[2:] }
