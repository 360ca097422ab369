package cli

import (
	"fmt"
	"slices"

	"github.com/cordon-run/cordon/internal/front/hook/settings"
)

// initNotes say what is left for the person to do before commands are confined.
func initNotes(s settings.Setup, changes []settings.Change) []string {
	notes := []string{}
	if s.Undo {
		return notes
	}
	name := s.Agent.Name
	switch name {
	case "claude":
		notes = append(notes, "a skill's !`command` lines would run past the hook, so they are turned off")
	case "codex":
		notes = append(notes, "Codex skips a new or changed hook until you trust it: do that now, with /hooks in Codex")
	case "gemini":
		notes = append(notes, "Gemini CLI runs hooks only in a folder that you have trusted in it")
	}
	if i := slices.Index(s.Launcher.Flags, "--in"); i >= 0 {
		notes = append(notes, "commands are refused until you run: cordon sandbox start "+s.Launcher.Flags[i+1])
	}
	for _, c := range changes {
		if agentSkipsFile(name, c) {
			const format = "%s has a comment, trailing comma or BOM that %s does not read; " +
				"until that is gone, NOTHING IS CONFINED"
			notes = append(notes, fmt.Sprintf(format, c.Path, s.Agent.Title))
		}
		if c.Off {
			notes = append(notes, c.Path+" turns hooks off; until that is changed, NOTHING IS CONFINED")
		}
		if c.Shared {
			notes = append(notes,
				fmt.Sprintf("%s has other %s hooks; one that also rewrites the command can undo Cordon's", c.Path, s.Agent.Event))
		}
	}
	if s.Project != "" {
		notes = append(notes, "the change names a path on this machine, so keep it out of commits")
	}
	return notes
}

// agentSkipsFile reports whether the agent would go on without a settings file that is not strict JSON, and so without
// the hook. Gemini CLI reads comments, and stops with an error at the rest.
func agentSkipsFile(agent string, c settings.Change) bool {
	switch agent {
	case "claude":
		return c.Loose
	case "codex":
		return c.Loose || c.Marked
	}
	return false
}
