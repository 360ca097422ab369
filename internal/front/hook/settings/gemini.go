package settings

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/internal/front/hook/rules"
)

const (
	geminiPolicy = "policies/cordon.toml"
	// usualPolicies ends the user's own folder in policyPaths. The dot tells our entry from one of theirs.
	usualPolicies = "/.gemini/policies/."
)

// geminiLayout has a policy that allows Cordon's command lines, as the hook's
// "allow" does not spare the prompt. Unlike tools.allowed, it can leave plan mode out.
func geminiLayout(agent hook.Agent, l hook.Launcher, project string) layout {
	l.Workspace = project
	top := rules.GeminiHome()
	if project != "" {
		top = filepath.Join(project, ".gemini")
	}
	// This is the priority of tools.allowed. The hook applies the person's other rules to the command itself.
	policy := fmt.Sprintf(`[[rule]]
toolName = "run_shell_command"
commandPrefix = %s
modes = %s
decision = "allow"
priority = 300
`, encode(starts(agent, l)), encode(rules.GeminiWorkModes))
	// With no items, this only takes Cordon out of the list, which holds in plan mode too.
	allowed := list{
		path: []string{"tools", "allowed"},
		ours: func(entry string) bool {
			start, ok := strings.CutPrefix(entry, "run_shell_command(")
			return ok && (callsCordon(start, l.Binary, " hook run --") || callsCordon(start, l.Binary, " elevate --wait "))
		},
	}
	return layout{".gemini", rules.GeminiHome(), []file{
		{"settings.json", lists{toolHook(agent, l.Hook(agent), ""), endHook(agent, l), allowed, policyPaths(top, project)}},
		{geminiPolicy, whole{"#", policy}},
	}}
}

// endHook tells Cordon of a session that ends while the agent goes on, as after /clear.
func endHook(agent hook.Agent, l hook.Launcher) list {
	const note = " # ends its sandbox"
	command := hook.Quote(l.Binary, "hook", agent.Name) + note
	return list{
		path:     []string{"hooks", agent.EndEvent},
		items:    []any{group{Hooks: []handler{{Type: "command", Command: command}}}},
		commands: []string{command},
		ours:     func(command string) bool { return callsCordon(command, l.Binary, " hook "+agent.Name+note) },
	}
}

// policyPaths names our policy, since Gemini CLI loads none from a project by itself.
func policyPaths(top, project string) list {
	ours := func(entry string) bool {
		return strings.HasSuffix(entry, "/.gemini/"+geminiPolicy) || strings.HasSuffix(entry, usualPolicies)
	}
	entries := []string{filepath.ToSlash(filepath.Join(top, geminiPolicy))}
	// Any entry stops it from loading the user's own folder, so that is named too, unless they had stopped it.
	theirs := slices.DeleteFunc(rules.GeminiPolicyPaths(project), ours)
	if len(theirs) == 0 {
		entries = append(entries, filepath.ToSlash(filepath.Dir(rules.GeminiHome()))+usualPolicies)
	}
	l := list{path: []string{"policyPaths"}, commands: entries, ours: ours}
	for _, entry := range entries {
		l.items = append(l.items, entry)
	}
	return l
}
