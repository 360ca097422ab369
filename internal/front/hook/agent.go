// Package hook speaks the protocols by which coding agents let a program rewrite
// their shell tool's command.
package hook

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// ExitBlock is the one exit status that stops a tool in every agent, given some
// text on standard error. After most others they run the command as it was.
const ExitBlock = 2

// An Agent is one agent's side of the protocol.
type Agent struct {
	Name, Title string
	// Event is the hook that comes before a tool, and Tools are the ones that run shell text.
	Event string
	Tools []string
	// EndEvent is the hook that comes when a session ends, if the agent has been set up to send it.
	EndEvent string
	// WroteEvent is the hook that comes after WriteTool has written a file, if Cordon knows the agent's.
	WroteEvent, WriteTool string

	// obeys has the project's files that can make this agent run code, besides those that every policy protects.
	obeys []string
	// project finds the project where the event's cwd is the model's to choose.
	project func(inTurn bool) string
	// prompts reports whether the answer "ask" is sure to reach a person in this mode.
	prompts func(mode string) bool
	limits  func(c *Call) (Limits, error)
	reply   func(r reply) any
	// asks says that the answer "ask" is treated as the person's own ask rule is.
	asks bool
	// hasEpilogue is for Claude Code, whose shell keeps its folder. The others
	// start each command afresh, and allow Cordon's line only by itself.
	hasEpilogue bool
}

var agents = []Agent{
	{
		Name:        "claude",
		Title:       "Claude Code",
		Event:       "PreToolUse",
		Tools:       []string{"Bash", "Monitor"},
		EndEvent:    "SessionEnd",
		WroteEvent:  "PostToolUse",
		WriteTool:   "Write",
		project:     func(bool) string { return os.Getenv("CLAUDE_PROJECT_DIR") },
		prompts:     claudePrompts,
		limits:      claudeLimits,
		reply:       preToolUse,
		asks:        true,
		hasEpilogue: true,
	},
	{
		Name:       "codex",
		Title:      "Codex",
		Event:      "PreToolUse",
		Tools:      []string{"Bash"},
		EndEvent:   "SessionEnd",
		WroteEvent: "PostToolUse",
		WriteTool:  "apply_patch",
		project:    codexProject,
		limits:     codexLimits,
		reply:      preToolUse,
	},
	// It has an "ask", which hangs a headless session, and the hook is not told which kind this is.
	// It gives the variables in .env, such as BASH_ENV, to the shells that start the hook and Cordon.
	{
		Name:     "gemini",
		Title:    "Gemini CLI",
		Event:    "BeforeTool",
		Tools:    []string{"run_shell_command"},
		EndEvent: "SessionEnd",
		obeys:    []string{".env"},
		limits:   geminiLimits,
		reply:    beforeTool,
	},
	// opencode has plugins in place of hooks. Ours sends the event in the others' shape.
	{
		Name:       "opencode",
		Title:      "opencode",
		Event:      "tool.execute.before",
		Tools:      []string{"bash"},
		EndEvent:   "SessionEnd",
		WroteEvent: "tool.execute.after",
		WriteTool:  "write",
		limits:     opencodeLimits,
		reply:      beforeTool,
	},
}

// codexProject is the session's folder, where Codex starts the hook. In a model's
// turn the event's cwd is the tool's workdir, whatever Codex's manual says.
func codexProject(inTurn bool) string {
	if inTurn {
		return paths.Canonical(".")
	}
	return ""
}

// claudePrompts is true only at Claude Code's terminal. Under -p nobody is
// asked, under its SDK a program answers, and in other modes a classifier may.
func claudePrompts(mode string) bool {
	return os.Getenv("CLAUDE_CODE_ENTRYPOINT") == "cli" && (mode == "default" || mode == "acceptEdits")
}

// Names lists the agents.
func Names() (names []string) {
	for _, agent := range agents {
		names = append(names, agent.Name)
	}
	return names
}

// Find returns the agent of this name.
func Find(name string) (Agent, error) {
	i := slices.Index(Names(), strings.ToLower(name))
	if i < 0 {
		return Agent{}, fmt.Errorf("%.40q is not an agent; choose one of %s", name, strings.Join(Names(), ", "))
	}
	return agents[i], nil
}
