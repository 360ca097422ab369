package runner

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestTheRecordOfAScriptNamesItsFilesAndItsGrant(t *testing.T) {
	s := newRig(t)
	s.script.JSON, s.cmd.Args = `{"z": 1.50, "tag": ["a", "b"], "dry": false, "-v": true}`, []string{"a b"}
	var during trail.Run
	s.backend.onRun = func() { during = s.last() }
	s.runs()
	if want := []string{"--z", "1.50", "--tag", "a", "--tag", "b", "-v", "a b"}; !slices.Equal(s.words(), want) {
		t.Errorf("it got %q", s.words())
	}
	if got := during.Script; during.Status != trail.StatusRunning || got.Path != "scripts/run.sh" || got.Digest != s.granted.Digest || got.Grant != s.granted.ID {
		t.Errorf("while it ran the trail held %s", fixture.JSON(during))
	}
}

func TestAReportIsToldOfEveryCallAndStopsNone(t *testing.T) {
	var logged strings.Builder
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	s := newRig(t)
	for cause, fail := range map[string]func() error{"broken": func() error { return errors.New("broken") }, "panicked": func() error { panic("panicked") }} {
		var told []ScriptReport
		s.Scripts.Report = func(_ context.Context, report ScriptReport) error {
			told = append(told, report)
			return fail()
		}
		s.grant(SkillGrant{})
		result := s.runs()
		s.revoke()
		s.refused(cordon.GateGrant, "revoked")
		if len(told) != 2 || told[0].Result != result || told[0].Script != s.script || told[1].Result != nil || gate(told[1].Err) != cordon.GateGrant {
			t.Errorf("%s: told %+v", cause, told)
		}
		if strings.Count(logged.String(), cause) != 2 {
			t.Errorf("%s: logged %s", cause, &logged)
		}
	}
}

func TestEachSourceOfVariablesWinsOverThoseBefore(t *testing.T) {
	type key struct{}
	s := newRig(t)
	for _, name := range strings.Fields("A B C D E UNASKED") {
		t.Setenv(name, "host")
	}
	s.policy.Env = append(s.policy.Env, "A")
	s.grant(SkillGrant{Asks: Asks{Env: []string{"B", "C", "D", "E"}}})
	s.Scripts.Env, s.cmd.Env = []string{"C=fixed", "D=fixed", "E=fixed"}, []string{"D=call", "E=call"}
	s.Scripts.EnvFrom = func(ctx context.Context) []string {
		return []string{"E=" + ctx.Value(key{}).(string), "CORDON_SKILL=forged"}
	}
	check := func(drawn string) {
		for name, want := range map[string]string{
			"A": "host", "B": "host", "C": "fixed", "D": "call", "E": drawn, "UNASKED": "",
			"CORDON_SKILL": "demo", "CORDON_SKILL_DIR": s.script.Dir, "CORDON_WORKSPACE": s.Workspace,
		} {
			if got := environ.Get(s.backend.cmd.Env, name); got != want {
				t.Errorf("%s call: %s is %q, not %q", drawn, name, got, want)
			}
		}
	}
	result, err := s.RunScript(context.WithValue(t.Context(), key{}, "first"), s.script, s.cmd, s.policy)
	fixture.Must(t, err)
	check("first")
	_, err = s.Elevate(context.WithValue(t.Context(), key{}, "second"), Elevation{Run: result.ID})
	fixture.Must(t, err)
	check("second")
}

func TestASecretReachesTheScriptAndNotTheRecord(t *testing.T) {
	const secret = "fake-secret-value"
	for name, give := range map[string]func(*rig){
		"a flag":    func(s *rig) { s.script.JSON = `{"api_key": "` + secret + `"}` },
		"no spaces": func(s *rig) { s.script.JSON = `{"a":1,"password":"` + secret + `"}` },
		"nested": func(s *rig) {
			s.script.JSON = `{"login": {"token": "` + secret + `"}}`
			s.grant(SkillGrant{Declared: []Declared{{Path: "scripts/run.sh", Stdin: true}}})
		},
		"a JSON list":     func(s *rig) { s.script.JSON = `["--token", "` + secret + `"]` },
		"a repeated flag": func(s *rig) { s.script.JSON = `{"token": ["` + secret + `"]}` },
		"on a new line":   func(s *rig) { s.script.JSON = "{\"token\":\n\t\"" + secret + `"}` },
		"a list":          func(s *rig) { s.cmd.Args = []string{"--token", secret} },
		"drawn": func(s *rig) {
			s.script.JSON, s.Scripts.EnvFrom = `["`+secret+`"]`, func(context.Context) []string { return []string{"A_TOKEN=" + secret} }
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newRig(t)
			give(s)
			result := s.runs()
			got := []byte(strings.Join(s.words(), " "))
			if s.backend.cmd.Stdin != nil {
				got, _ = io.ReadAll(s.backend.cmd.Stdin)
			}
			if !strings.Contains(string(got), secret) {
				t.Errorf("the script got %s", got)
			}
			s.Levels, s.Approver = map[Tool]Level{ToolRunScript: LevelAsk}, no
			s.refused(cordon.GateApproval, "")
			run, err := s.trail().Run(t.Context(), result.ID)
			var events strings.Builder
			fixture.Must(t, errors.Join(err, s.Store.Export(t.Context(), &events)))
			if stored := events.String() + string(run.Recipe); strings.Contains(stored, secret) || !strings.Contains(stored, "[redacted") {
				t.Errorf("on record: %s", fixture.JSON(run.Request))
			}
		})
	}
}
