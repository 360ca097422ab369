package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
)

// maxText bounds what one stream or file adds to the conversation.
const maxText = 32 << 10

type tool struct {
	name, description  string
	required, optional []string
	do                 func(*toolbox, context.Context, arguments) string
}

var tools = []tool{
	{"run_command", "Run shell text in the sandbox.", []string{"command"}, nil, (*toolbox).runCommand},
	{
		"request_elevation", "Ask the person to run a blocked run again, with just what it was denied.",
		[]string{"run_id", "reason"}, nil, (*toolbox).elevate,
	},
	{
		"read_log_file", "Read the end of a run's output, or of a file in its folder.", []string{"run_id"},
		[]string{"path"}, (*toolbox).readLog,
	},
	{"list_skills", "List the skills, and what each is for.", nil, nil, (*toolbox).listSkills},
	{"load_skill", "Read a skill's instructions.", []string{"skill"}, nil, (*toolbox).loadSkill},
	{"read_skill_resource", "Read a file of a skill.", []string{"skill", "path"}, nil, (*toolbox).readResource},
	{
		"run_skill_script", "Run a script of a skill that the person has granted.", []string{"skill", "path"},
		[]string{"args"}, (*toolbox).runScript,
	},
}

var parameters = map[string]object{
	"command": {"type": "string"},
	"run_id":  {"type": "string", "description": "From the first line of a run's result."},
	"reason":  {"type": "string", "description": "Why the task needs it."},
	"skill":   {"type": "string", "description": "The skill's name."},
	"path":    {"type": "string", "description": "Relative to the folder of the run or the skill."},
	"args": {
		"description": "A list of arguments, or an object of flags.",
		"anyOf":       []object{{"type": "array", "items": object{"type": "string"}}, {"type": "object"}},
	},
}

type arguments struct {
	Command, Reason, Skill, Path string
	Run                          string `json:"run_id"`
	Args                         json.RawMessage
}

// A toolbox only translates. The gates, the approval and the record are the runner's.
type toolbox struct {
	runner *runner.Runner
	policy cordon.Policy
	skills *skill.Set
	view   *skill.View // the skills, less what the policy hides
	// runs has this conversation's. The store also has those of other workspaces, which are not the model's.
	runs map[string]bool
}

// call gives every failure back as text, so that the model can correct itself.
func (b *toolbox) call(ctx context.Context, name, input string) string {
	i := slices.IndexFunc(tools, func(t tool) bool { return t.name == name })
	if i < 0 {
		return fmt.Sprintf("[error] there is no tool named %.80q", name)
	}
	t, data := tools[i], []byte(cmp.Or(input, "{}"))
	var given object
	var args arguments
	if err := cmp.Or(json.Unmarshal(data, &given), json.Unmarshal(data, &args)); err != nil {
		return "[error] the arguments do not fit the tool's schema: " + err.Error()
	}
	for key := range given {
		if !slices.Contains(t.required, key) && !slices.Contains(t.optional, key) {
			return fmt.Sprintf("[error] %s takes no %.80q", name, key)
		}
	}
	for _, key := range t.required {
		if given[key] == nil || given[key] == "" {
			return fmt.Sprintf("[error] %s needs %q", name, key)
		}
	}
	if args.Run != "" && !b.runs[args.Run] {
		return fmt.Sprintf("[error] no run of yours has the id %.80q", args.Run)
	}
	return t.do(b, ctx, args)
}

// The model asks with a tool here, where a person would type `cordon elevate`.
var modelText = runner.ModelText{Ask: func(what, run string) string {
	return fmt.Sprintf("to ask the person to allow %s once, call request_elevation with run_id %s", what, run)
}}

func (b *toolbox) render(result *cordon.Result, err error) string {
	if result == nil {
		return modelText.Render(nil, err)
	}
	b.runs[result.ID] = true
	return "[run_id " + result.ID + "]\n" + modelText.Render(result, err)
}

func (b *toolbox) runCommand(ctx context.Context, a arguments) string {
	return b.render(b.runner.Run(ctx, cordon.Shell(a.Command), b.policy))
}

// The model names only the run. The grant comes from its denials, and the answer from the person.
func (b *toolbox) elevate(ctx context.Context, a arguments) string {
	return b.render(b.runner.Elevate(ctx, runner.Elevation{Run: a.Run, Reason: a.Reason}))
}

func (b *toolbox) readLog(ctx context.Context, a arguments) string {
	log, err := b.runner.Tail(ctx, runner.Tail{Run: a.Run, File: a.Path, MaxBytes: maxText})
	if err != nil {
		return b.render(nil, err)
	}
	return fmt.Sprintf("[the last %d of %d bytes]\n%s", len(log.Tail), log.Size, log.Tail)
}

func (b *toolbox) listSkills(context.Context, arguments) string {
	var lines []string
	for _, s := range b.view.Skills {
		lines = append(lines, s.Name+": "+s.Description)
	}
	return cmp.Or(strings.Join(lines, "\n"), "[no skills]")
}

func (b *toolbox) loadSkill(ctx context.Context, a arguments) string {
	files, err := b.view.Open(ctx, a.Skill)
	if err != nil {
		return b.render(nil, err)
	}
	return clip(fmt.Sprintf("%s\n[files %q]", files.Instructions, files.Paths))
}

func (b *toolbox) readResource(ctx context.Context, a arguments) string {
	files, err := b.view.Open(ctx, a.Skill)
	if err != nil {
		return b.render(nil, err)
	}
	data, err := files.Read(a.Path)
	if err != nil {
		return b.render(nil, err)
	}
	return clip(string(data))
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return fmt.Sprintf("%s\n[%d bytes left out]", text[:maxText], len(text)-maxText)
}

func (b *toolbox) runScript(ctx context.Context, a arguments) string {
	script := runner.Script{Skill: a.Skill, Path: a.Path}
	if string(a.Args) != "null" {
		script.JSON = string(a.Args)
	}
	return b.render(b.skills.Run(ctx, b.runner, script, cordon.Command{}, b.policy))
}
