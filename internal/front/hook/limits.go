package hook

import (
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/front/hook/rules"
)

// Limits are what the person has set in the agent, and the agent cannot apply to Cordon's command line.
type Limits struct {
	// Rule is the strictest of their rules that matches the command.
	Rule rules.Rule
	// ReadOnly covers the whole workspace, and Protect has single paths.
	ReadOnly bool
	Protect  []string
	// Warning says what the person should put right.
	Warning string

	// showRedirects says that the agent has rules for the files after < and >.
	showRedirects bool
	// resetReason says why the agent's shell must not follow a cd, if it must not.
	resetReason string
}

// ReadLimits fills in c.Limits. An error means that they are unknown, so the command must not run.
func (c *Call) ReadLimits() (err error) {
	c.Limits, err = c.agent.limits(c)
	return err
}

func claudeLimits(c *Call) (Limits, error) {
	settings, err := rules.LoadClaude(c.project)
	limits := Limits{
		Rule:          settings.Rules.CheckWithLine(c.script),
		ReadOnly:      c.event.Mode == "plan",
		showRedirects: settings.GuardsFiles,
	}
	if settings.RelativeHook != "" {
		limits.resetReason = "a hook in " + settings.RelativeHook +
			" has a relative path, without $CLAUDE_PROJECT_DIR"
	}
	if settings.Hooked && !settings.SkillShellOff {
		limits.Warning = "a skill's !`command` lines run unconfined, as disableSkillShellExecution is not set; " +
			"run `cordon init claude` again, with --user for your own settings"
	}
	return limits, err
}

func codexLimits(c *Call) (Limits, error) {
	set, err := rules.LoadCodex(c.project)
	limits := codexSandbox(c.event, c.Workspace, agentArgs)
	limits.Rule = set.Check(c.script)
	return limits, err
}

func geminiLimits(c *Call) (Limits, error) {
	args := agentArgs()
	settings, err := rules.LoadGemini(c.project, c.input, pathFlag(args, "--policy"), pathFlag(args, "--admin-policy"))
	limits := Limits{Rule: settings.Rules.CheckWithLine(c.script)}
	// Nothing tells the hook of plan mode, so with this entry any call may come from it.
	if settings.AllowedInPlan != "" {
		limits.ReadOnly = true
		limits.Warning = "the workspace is read-only, as tools.allowed in " + settings.AllowedInPlan +
			" lets Cordon run in plan mode; run `cordon init gemini` again, with --user for your own settings"
	}
	return limits, err
}

func opencodeLimits(c *Call) (Limits, error) {
	if c.event.Permissions != nil {
		return Limits{Rule: rules.Opencode(c.event.Permissions).Check(c.script)}, nil
	}
	set, err := rules.LoadOpencode(c.project)
	return Limits{Rule: set.Check(c.script)}, err
}

// flagValues returns what each use of a flag is given, as `--flag VALUE` or `--flag=VALUE`.
func flagValues(args []string, names ...string) (values []string) {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, name):
		case joined:
			values = append(values, value)
		case i+1 < len(args):
			values = append(values, args[i+1])
		}
	}
	return values
}

// pathFlag reads a flag of Gemini CLI that takes paths with commas between them.
func pathFlag(args []string, name string) (places []string) {
	for _, value := range flagValues(args, name) {
		for place := range strings.SplitSeq(value, ",") {
			places = append(places, strings.TrimSpace(place))
		}
	}
	return places
}
