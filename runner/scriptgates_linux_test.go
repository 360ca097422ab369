package runner

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

var needsCount = []Declared{{Path: "scripts/run.sh", Schema: []byte(`{"type": "object", "required": ["count"], "properties": {"count": {"type": "integer"}}}`)}}

func (s *rig) withSchema() {
	s.grant(SkillGrant{Declared: needsCount})
	s.script.JSON = `{"count": 1}`
}

// stored puts the skill in the store, and calls that one from now on.
func (s *rig) stored() {
	tree, err := skilltree.Scan(s.script.Dir)
	fixture.Must(s, err)
	fixture.Must(s, s.trail().PutSkill(s.Context(), "demo", "ann", []byte("head"), tree))
	s.script.Dir, s.Scripts.Stored = "", true
	s.grant(SkillGrant{})
}

func (s *rig) asking() { s.Levels = map[Tool]Level{ToolRunScript: LevelAsk} }

func (s *rig) sql(statement string) {
	db, err := sql.Open("sqlite", s.State+"/cordon.db")
	fixture.Must(s, err)
	_, err = db.ExecContext(s.Context(), statement)
	fixture.Must(s, errors.Join(err, db.Close()))
}

func TestAClosedGateStartsNothing(t *testing.T) {
	sized := func(n int) func(*rig) {
		return func(s *rig) { s.script.JSON = `["` + strings.Repeat("x", n-len(`[""]`)) + `"]` }
	}
	json := func(text string) func(*rig) { return func(s *rig) { s.script.JSON = text } }
	path := func(name string) func(*rig) { return func(s *rig) { s.script.Path = name } }
	sh := func(text string) func(*rig) { return func(s *rig) { s.Sh("cd ~/demo; " + text) } }
	for _, c := range []struct {
		gate        cordon.Gate
		name, words string
		// The call runs after open, which may be nil, and is refused after shut.
		open, shut func(*rig)
	}{
		{cordon.GateEnabled, "zero value", "turned off", nil, func(s *rig) { s.Scripts = Scripts{} }},
		{cordon.GateEnabled, "level", "blocked", nil, func(s *rig) { s.Levels = map[Tool]Level{ToolRunScript: LevelBlocked} }},
		{cordon.GateEnabled, "stored by default", "stored = true", (*rig).stored, func(s *rig) { s.Scripts = DefaultScripts() }},
		{cordon.GateEnabled, "stored alone", "enabled = true", (*rig).stored, func(s *rig) { s.Scripts.Enabled = false }},
		{cordon.GateEnabled, "negative cap", "negative", nil, func(s *rig) { s.Scripts.Total = -1 }},

		{cordon.GateGrant, "other name", "has no grant", nil, func(s *rig) { s.script.Skill = "twin" }},
		{cordon.GateGrant, "other tenant", "has no grant", nil, func(s *rig) { *s = *s.as("other") }},
		{cordon.GateGrant, "other script", "only for scripts/run.sh", func(s *rig) { s.grant(SkillGrant{Script: "run.sh"}) }, path("other.sh")},
		{cordon.GateGrant, "expired", "expired at 2020-01-02T03:04:05Z", func(s *rig) { s.grant(SkillGrant{Expires: s.granted.Time.AddDate(1, 0, 0)}) }, (*rig).expire},
		{cordon.GateGrant, "revoked", "revoked by bob", nil, (*rig).revoke},
		{cordon.GateGrant, "edited", "notes.txt", sh("mkdir .git __pycache__; touch .git/a __pycache__/a notes.txt"), sh("echo TRUE >notes.txt")},
		{cordon.GateGrant, "added", "scripts/os.py", nil, sh("touch scripts/os.py")},
		{cordon.GateGrant, "removed", "scripts/other.sh", nil, sh("rm scripts/other.sh")},
		{cordon.GateGrant, "run bit", "notes.txt", nil, sh("chmod +x notes.txt")},
		{cordon.GateGrant, "empty folder", "hollow", nil, sh("mkdir hollow")},
		{cordon.GateGrant, "namesake", "differs: edited notes.txt", func(s *rig) { s.Sh("cp -r ~/demo copy"); s.script.Dir = s.Workspace + "/copy" }, sh("echo >$WS/copy/notes.txt")},

		{cordon.GateInterpreter, "not allowed", "not an allowed interpreter", nil, func(s *rig) { s.Scripts.Allow = []string{"node"} }},
		{cordon.GateInterpreter, "empty list", "allowed ones are none", nil, func(s *rig) { s.Scripts.Allow = nil }},
		{cordon.GateInterpreter, "shebang", "/bin/cat", nil, func(s *rig) { s.Write("$HOME/demo/scripts/run.sh", "#!/bin/cat\n"); s.grant(SkillGrant{}) }},
		{cordon.GateInterpreter, "suffix", "no interpreter is set", nil, path("notes.txt")},
		{cordon.GateInterpreter, "writable", "not found", func(s *rig) {
			s.Sh("cp /bin/true bash; cp bash $OUT")
			s.cmd.Env = []string{"PATH=" + s.Out}
		}, func(s *rig) { s.cmd.Env = []string{"PATH=" + s.Workspace} }},

		{cordon.GateArguments, "long JSON", "16 KiB", sized(16 << 10), sized(16<<10 + 1)},
		{cordon.GateArguments, "long list", "16 KiB", nil, func(s *rig) { s.cmd.Args = slices.Repeat([]string{strings.Repeat("x", 1024)}, 17) }},
		{cordon.GateArguments, "long words", "16 KiB", nil, json(`{"` + strings.Repeat("k", 1024) + `": [` + strings.Repeat("1,", 16) + `1]}`)},
		{cordon.GateArguments, "no JSON", "cannot be read", json(`{"a": 1}`), json(`{"a": 1`)},
		{cordon.GateArguments, "NUL", "NUL", nil, func(s *rig) { s.cmd.Args = []string{"a\x00b"} }},
		{cordon.GateArguments, "schema type", "schema", (*rig).withSchema, json(`{"count": "one"}`)},
		{cordon.GateArguments, "schema and nothing", "schema", (*rig).withSchema, json("")},
		{cordon.GateArguments, "schema and a list", "not both", (*rig).withSchema, func(s *rig) { s.cmd.Args = []string{"--count", "one"} }},
		{cordon.GateArguments, "schema by a link", "schema", func(s *rig) {
			s.Sh("ln -s run.sh ~/demo/scripts/alias.sh")
			s.withSchema()
			s.script.Path = "alias.sh"
		}, json("{}")},
		{cordon.GateArguments, "wrong script", "scripts/other.sh, scripts/run.sh", nil, path("rnu.sh")},
		{cordon.GateArguments, "script outside", "has no script", sh("touch ../outside.sh"), path("../outside.sh")},
		{cordon.GateArguments, "path as name", "../demo", (*rig).stored, func(s *rig) { s.script.Skill = "../demo" }},
		{cordon.GateArguments, "folder", "name workspace, skill or script", nil, func(s *rig) { s.script.In = "home" }},

		{cordon.GatePolicy, "hidden script", "is hidden", nil, func(s *rig) { s.policy.Files.Hide = []string{s.script.Dir + "/scripts"} }},
		{cordon.GatePolicy, "mode", "sideways", nil, func(s *rig) { s.policy.Mode = "sideways" }},

		{cordon.GateApproval, "no", "", (*rig).asking, func(s *rig) { s.Approver = no }},
		{cordon.GateApproval, "silence", "no answer", (*rig).asking, func(s *rig) { s.Approver, s.ApprovalTimeout = nil, 1 }},

		{cordon.GateAudit, "no queue", "cannot be recorded", nil, sh("rm -r ~/state/turns; touch ~/state/turns")},
	} {
		t.Run(string(c.gate)+"/"+c.name, func(t *testing.T) {
			s := newRig(t)
			if c.open != nil {
				c.open(s)
			}
			s.runs()
			c.shut(s)
			s.refused(c.gate, c.words)
		})
	}
}

// The grant can still be read, so the call gets as far as the last gate.
func TestNoRecordNoScript(t *testing.T) {
	s := newRig(t)
	s.sql("CREATE TRIGGER disk_full BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'no room'); END")
	if _, err := s.call(); gate(err) != cordon.GateAudit || !strings.Contains(err.Error(), "no room") || s.backend.runs != 0 {
		t.Errorf("%d starts and %v", s.backend.runs, err)
	}
	s.sql("DROP TRIGGER disk_full")
	s.runs()
}

func TestTheGatesComeInOrder(t *testing.T) {
	s := newRig(t)
	s.revoke()
	s.asking()
	s.Write("$HOME/state/turns", "")
	s.Scripts.Enabled, s.Scripts.Allow, s.script.JSON, s.policy.Files.Hide = false, nil, "{", []string{s.script.Dir + "/scripts"}
	var asked []Request
	s.Approver = ApproverFunc(func(_ context.Context, request Request) (Answer, error) {
		asked = append(asked, request)
		return Answer{}, nil
	})
	for _, step := range []struct {
		gate cordon.Gate
		open func()
	}{
		{cordon.GateEnabled, func() { s.Scripts.Enabled = true }},
		{cordon.GateGrant, func() { s.grant(SkillGrant{}) }},
		{cordon.GateInterpreter, func() { s.Scripts.Allow = []string{"bash"} }},
		{cordon.GateArguments, func() { s.script.JSON = `["x"]` }},
		{cordon.GatePolicy, func() { s.policy = s.Policy() }},
		{cordon.GateApproval, func() { s.Approver = yes }},
		{cordon.GateAudit, func() { s.Sh("rm ~/state/turns") }},
	} {
		s.refused(step.gate, "")
		step.open()
	}
	s.runs()
	if len(asked) != 1 || asked[0].Tool != ToolRunScript || asked[0].Skill != "demo" || !slices.Equal(asked[0].Args, s.backend.cmd.Args) {
		t.Errorf("asked %+v", asked)
	}
}

func TestAnElevationAndAReplayPassTheGatesAgain(t *testing.T) {
	for _, c := range []struct {
		gate cordon.Gate
		name string
		shut func(*rig)
	}{
		{"", "control", func(*rig) {}},
		{cordon.GateEnabled, "switch", func(s *rig) { s.Scripts.Enabled = false }},
		{cordon.GateEnabled, "level", func(s *rig) { s.Levels = map[Tool]Level{ToolRunScript: LevelBlocked} }},
		{cordon.GateGrant, "revoked", (*rig).revoke},
		{cordon.GateGrant, "edited", func(s *rig) { s.Write("$HOME/demo/notes.txt", "") }},
		{cordon.GateInterpreter, "not allowed", func(s *rig) { s.Scripts.Allow = nil }},
		{cordon.GateArguments, "schema", (*rig).withSchema},
		{cordon.GateApproval, "no", func(s *rig) { s.asking(); s.Approver = no }},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newRig(t)
			id := s.runs().ID
			c.shut(s)
			_, elevated := s.Elevate(t.Context(), Elevation{Run: id})
			_, replayed := s.Replay(t.Context(), Replay{Run: id, Policy: s.policy})
			runs := 1
			if c.gate == "" {
				runs = 3
			}
			if gate(elevated) != c.gate || gate(replayed) != c.gate || s.backend.runs != runs {
				t.Errorf("%d starts; elevation: %v; replay: %v", s.backend.runs, elevated, replayed)
			}
			first, _ := s.trail().Run(t.Context(), id)
			if len(first.Approvals) != 1 || first.Approvals[0].Approved != (c.gate == "") || s.last().Replays != id {
				t.Errorf("on record: %+v, and then %+v", first.Approvals, s.last().Request)
			}
		})
	}
}
