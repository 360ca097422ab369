package rules

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
)

// Claude is what Claude Code's settings files say, all layers together.
type Claude struct {
	Rules Set
	// GuardsFiles says that there are deny or ask rules for files, which Claude Code also applies to commands.
	GuardsFiles bool
	// Hooked says that a file has Cordon's hook, and SkillShellOff that skills cannot run commands past it.
	Hooked, SkillShellOff bool
	// RelativeHook names a file, if any, with a hook that runs a protected file by a relative path.
	RelativeHook string
}

type claudeFile struct {
	Permissions                struct{ Deny, Ask []string }
	DisableSkillShellExecution bool
	Hooks                      map[string][]struct{ Hooks []claudeCommand }
	StatusLine                 claudeCommand
}

// A claudeCommand is one that Claude Code runs unconfined, in its shell's present folder.
type claudeCommand struct {
	Command string
	Args    []string
}

func (f claudeFile) commands() []claudeCommand {
	all := []claudeCommand{f.StatusLine}
	for _, groups := range f.Hooks {
		for _, group := range groups {
			all = append(all, group.Hooks...)
		}
	}
	return all
}

// isRelative is true of `sh .claude/check.sh`. That path is protected at the
// workspace's top, but from another folder it leads to a file that any command can write.
func (c claudeCommand) isRelative() bool {
	words := slices.Clone(c.Args)
	for _, command := range Split(c.Command).Commands {
		if command.Words[0] == "cd" {
			break
		}
		words = append(words, command.Words...)
	}
	protected := cordon.DefaultPolicy("").Files.Protect
	return slices.ContainsFunc(words, func(word string) bool {
		top, _, _ := strings.Cut(path.Clean(word), "/")
		return slices.Contains(protected, top)
	})
}

// ClaudeHome is the folder with the user's settings.
func ClaudeHome() string {
	return cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(account.Process().Home(), ".claude"))
}

// claudeFiles lists the layers, the weakest first.
func claudeFiles(project string) ([]string, error) {
	managed := systemDir("/etc/claude-code", "/Library/Application Support/ClaudeCode", `C:\Program Files\ClaudeCode`)
	dropIns, err := filesIn(filepath.Join(managed, "managed-settings.d"), ".json")
	files := []string{
		filepath.Join(ClaudeHome(), "settings.json"),
		filepath.Join(project, ".claude", "settings.json"),
		filepath.Join(fromRepository(project)[0], ".claude", "settings.local.json"),
		filepath.Join(project, ".claude", "settings.local.json"),
		filepath.Join(managed, "managed-settings.json"),
	}
	return slices.Concat(slices.Compact(files), dropIns), err
}

// LoadClaude reads the settings that apply in a project.
func LoadClaude(project string) (c Claude, err error) {
	files, err := claudeFiles(project)
	if err != nil {
		return c, err
	}
	for _, name := range files {
		var file claudeFile
		if err := loadJSON(name, &file); err != nil {
			return c, err
		}
		c.add(Deny, file.Permissions.Deny, name)
		c.add(Ask, file.Permissions.Ask, name)
		c.SkillShellOff = c.SkillShellOff || file.DisableSkillShellExecution // no layer can turn it on again
		for _, command := range file.commands() {
			c.Hooked = c.Hooked || strings.Contains(command.Command, " hook claude ")
			if command.isRelative() {
				c.RelativeHook = name
			}
		}
	}
	return c, nil
}

func (c *Claude) add(decision Decision, names []string, source string) {
	for _, name := range names {
		tool, pattern, _ := strings.Cut(strings.TrimSpace(name), "(")
		switch tool {
		case "Read", "Edit", "Write":
			c.GuardsFiles = true
		case "Bash":
			matches := claudePattern(strings.TrimSuffix(pattern, ")"))
			c.Rules = append(c.Rules, Rule{Decision: decision, Name: name, Source: source, matches: matches})
		}
	}
}

// claudePattern reads `git push`, `git push *` and the older `git push:*`.
func claudePattern(pattern string) func(Command) bool {
	pattern = strings.NewReplacer(`\(`, "(", `\)`, ")").Replace(strings.TrimSpace(pattern))
	prefix, older := strings.CutSuffix(pattern, ":*")
	if older {
		pattern = prefix + " *"
	}
	return wildcard(cmp.Or(pattern, "*"), strings.NewReplacer(`\\\*`, `\*`, `\\\\`, `\\`, `\*`, ".*"))
}
