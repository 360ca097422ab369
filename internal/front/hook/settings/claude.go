package settings

import (
	"fmt"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/internal/front/hook/rules"
)

const (
	// skillShellKey turns off a skill's !`command` lines, which Claude Code runs with no hook.
	skillShellKey = "disableSkillShellExecution"
	// wasNote ends the command of the SessionEnd hook, before the value that undo is to put back.
	// There it lasts when Claude Code rewrites the file, and when Cordon's state is deleted.
	wasNote = " # " + skillShellKey + " was "
	unset   = "unset"
)

func claudeLayout(agent hook.Agent, l hook.Launcher, project string) layout {
	name := "settings.local.json"
	if project == "" {
		name = "settings.json"
	}
	return layout{".claude", rules.ClaudeHome(), []file{{name, claudeSettings{agent, l}}}}
}

// claudeSettings is the editor of Claude Code's settings: three hooks, and skillShellKey.
type claudeSettings struct {
	agent    hook.Agent
	launcher hook.Launcher
}

func (c claudeSettings) hooks(was string) lists {
	return lists{
		toolHook(c.agent, c.launcher.Hook(c.agent), "block"),
		wroteHook(c.agent, c.launcher.Binary),
		c.endHook(was),
	}
}

func (c claudeSettings) endHook(was string) list {
	binary := c.launcher.Binary
	command := hook.Quote(binary, "hook", c.agent.Name) + wasNote + was
	return list{
		path:     []string{"hooks", c.agent.EndEvent},
		items:    []any{group{Hooks: []handler{{Type: "command", Command: command}}}},
		commands: []string{command},
		ours:     func(command string) bool { return callsCordon(command, binary, " hook "+c.agent.Name+wasNote) },
	}
}

// noted returns the value that an earlier init found, or nothing if there was no such init.
func (c claudeSettings) noted(root *hujson.Value) string {
	for _, way := range c.endHook("").find(root) {
		_, was, _ := strings.Cut(literal(member(way[len(way)-1], "command")), wasNote)
		if was == unset || was == "true" || was == "false" {
			return was
		}
	}
	return ""
}

func (c claudeSettings) install(text string) (string, error) {
	d, err := open(text)
	if err != nil {
		return "", err
	}
	root, err := d.parse()
	if err != nil {
		return "", err
	}
	was := spelled(member(root, skillShellKey))
	switch {
	case was == "":
		was = unset
	case was == "true" && c.noted(root) != "":
		was = c.noted(root) // the value is ours
	case was != "true" && was != "false":
		return "", fmt.Errorf("%s is not true or false", skillShellKey)
	}
	text, err = c.hooks(was).install(string(d))
	if err != nil {
		return "", err
	}
	d, err = document(text).set(skillShellKey, "true")
	return string(d), err
}

func (c claudeSettings) remove(text string) (string, error) {
	return c.hooks("").remove(string(c.restore(document(text))))
}

// restore puts back the value that init found, unless the person has changed it since.
func (c claudeSettings) restore(d document) document {
	root, err := d.parse()
	if err != nil {
		return d // removing the hooks reports it
	}
	value, was := member(root, skillShellKey), c.noted(root)
	switch {
	case was == "" || spelled(value) != "true":
		return d
	case was == unset:
		return d.cut(root, value)
	}
	return d[:value.StartOffset] + document(was) + d[value.EndOffset:]
}
