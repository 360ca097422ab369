package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/runner"
)

// untimed stands for no time-out, where zero would mean the runner's 120 s.
const untimed = 100 * 365 * 24 * time.Hour

// A listOrObject is JSON text, with the order of its keys and the digits of its numbers.
type listOrObject string

func (l *listOrObject) UnmarshalJSON(data []byte) error {
	// Some clients send an argument that has two types as a string of JSON.
	if data[0] == '"' {
		return json.Unmarshal(data, (*string)(l))
	}
	*l = listOrObject(data)
	return nil
}

type scriptArguments struct {
	skillArguments
	Script string       `json:"script" jsonschema:"The script, as load_skill lists it"`
	Args   listOrObject `json:"args,omitempty" jsonschema:"A list of arguments, or an object of flags: {\"out\": \"x\", \"v\": true} is --out x --v. No shell reads them"`
	Dir    string       `json:"dir,omitempty" jsonschema:"Where it starts: workspace, skill or script. Default: what the skill says, else workspace"`
	placement
}

func (s *server) addScriptTool() {
	add[runOutput](s, tool{
		name:  "run_skill_script",
		title: "Run a skill's script",
		description: "Run one of a skill's scripts, confined, with what a person has granted that skill. " +
			"Returns what run_command does. A skill with no grant is refused, and only a person can grant it.",
		effect: runs,
	}, runScript)
}

func runScript(ctx context.Context, c *call, in scriptArguments) reply {
	script := runner.Script{
		Skill:   in.Skill,
		Path:    in.Script,
		JSON:    string(in.Args),
		In:      runner.Folder(in.Dir),
		Limits:  c.ScriptLimits,
		Preview: in.Preview,
	}
	cmd := cordon.Command{Env: c.Env}
	refuse := func(err error) reply {
		if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
			err = c.Runner.RefuseScript(ctx, script, cmd, c.Workspace, refusal)
		}
		return refused(err)
	}
	settings, r, err := c.load(ctx)
	if err != nil {
		return refuse(err)
	}
	policy := settings.Policy
	asked, err := in.timeout(policy.Limits.Timeout)
	if err != nil {
		return refuse(err)
	}
	script.Limits.Timeout = cmp.Or(asked, script.Limits.Timeout)
	if in.Background {
		policy.Limits.Timeout = cmp.Or(policy.Limits.Timeout, untimed)
	}
	set, err := c.Skills(settings, in.Skill)
	if err != nil {
		return refuse(err)
	}
	policy.Sandbox, err = c.sandboxes.enter(ctx, r, in.placement)
	if err != nil {
		return refuse(err)
	}
	return c.launch(ctx, in.placement, policy.Sandbox, func(ctx context.Context) (*cordon.Result, error) {
		return set.Run(ctx, r, script, c.watched(cmd), policy)
	})
}
