package settings

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cordon-run/cordon/internal/hook"
	"github.com/cordon-run/cordon/internal/paths"
)

//go:embed plugin.js
var plugin string

// An editor puts Cordon into a file's text and takes it out. Empty text is no file.
type editor interface {
	install(text string) (string, error)
	remove(text string) (string, error)
}

// A layout is where an agent keeps its settings.
type layout struct {
	project, user string
	files         []file
}

type file struct {
	name string
	editor
}

type group struct {
	Matcher string    `json:"matcher"`
	Hooks   []handler `json:"hooks"`
}

type handler struct {
	Type      string `json:"type"`
	Command   string `json:"command"`
	OnFailure string `json:"onFailure,omitempty"`
}

func layoutOf(agent hook.Agent, l hook.Launcher, project string) layout {
	// What these two are told to allow holds even while they skip the hook, so it is kept narrow.
	if agent.Name == "codex" || agent.Name == "gemini" {
		l.Workspace = project
	}
	// The shell's 127 for a missing binary would let the command through.
	ending := fmt.Sprintf(" || exit %d", hook.ExitBlock)
	hooks := func(onFailure string) list {
		args := l.Hook(agent)
		if agent.Name == "codex" && project == "" {
			args = append(args, "--workspace", ".") // so that no shape of event lets the model's workdir count
		}
		command := hook.Quote(args...) + ending
		item := group{"^(" + strings.Join(agent.Tools, "|") + ")$", []handler{{"command", command, onFailure}}}
		return list{[]string{"hooks", agent.Event}, []any{item}, []string{command}, func(command string) bool {
			return callsCordon(command, l.Binary, " hook "+agent.Name+" ") && strings.HasSuffix(command, ending)
		}}
	}
	var starts []string
	var rules string
	for _, start := range l.For(agent).Starts() {
		starts = append(starts, hook.Quote(start...))
		rules += fmt.Sprintf("prefix_rule(pattern = %s, decision = \"allow\")\n", encode(start))
	}
	home := paths.Home()
	switch agent.Name {
	case "claude":
		name := map[bool]string{true: "settings.json", false: "settings.local.json"}[project == ""]
		return layout{".claude", cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), filepath.Join(home, ".claude")), []file{{name, lists{hooks("block")}}}}
	case "codex":
		// Cordon cannot start in Codex's sandbox. A rule lets it out, and leaves that sandbox on for all else.
		return layout{".codex", cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex")), []file{
			{"hooks.json", lists{hooks("block")}}, {"rules/cordon.rules", whole{"#", rules}},
		}}
	case "gemini":
		// Its hook's "allow" does not spare the prompt.
		allowed := list{path: []string{"tools", "allowed"}, ours: func(entry string) bool {
			start, ok := strings.CutPrefix(entry, "run_shell_command(")
			return ok && (callsCordon(start, l.Binary, " hook run --") || callsCordon(start, l.Binary, " elevate --wait "))
		}}
		for _, start := range starts {
			entry := "run_shell_command(" + start + ")"
			allowed.items, allowed.commands = append(allowed.items, entry), append(allowed.commands, entry)
		}
		return layout{".gemini", filepath.Join(cmp.Or(os.Getenv("GEMINI_CLI_HOME"), home), ".gemini"), []file{{"settings.json", lists{hooks(""), allowed}}}}
	}
	text := strings.Replace(plugin, "SETTINGS", encode(map[string]any{"hook": l.Hook(agent), "starts": starts}), 1)
	return layout{".opencode", filepath.Join(paths.XDG("XDG_CONFIG_HOME", ".config"), "opencode"), []file{{"plugins/cordon.js", whole{"//", text}}}}
}

// callsCordon reports whether a command starts with this binary, or one that may
// have been it, and then these words. Other programs have a "hook claude" too.
func callsCordon(command, binary, words string) bool {
	program, _, found := strings.Cut(command, words)
	path := strings.ReplaceAll(strings.Trim(program, "'"), `'"'"'`, "'")
	earlier := found && hook.Quote(path) == program && filepath.IsAbs(path) && strings.HasPrefix(filepath.Base(path), "cordon")
	return earlier || strings.HasPrefix(command, hook.Quote(binary)+words)
}

func encode(v any) string {
	text, _ := json.Marshal(v) // it is plain data
	return string(text)
}

// whole is an editor of a file that is all Cordon's.
type whole struct{ comment, text string }

func (w whole) mark() string { return w.comment + " Written by `cordon init`" }

func (w whole) install(text string) (string, error) {
	if text != "" && !strings.HasPrefix(strings.TrimPrefix(text, bom), w.mark()) {
		return "", errors.New("it was not written by `cordon init`")
	}
	return w.mark() + ", which replaces this file and with --undo removes it.\n" + w.text, nil
}

func (w whole) remove(text string) (string, error) {
	if strings.HasPrefix(strings.TrimPrefix(text, bom), w.mark()) {
		return "", nil
	}
	return text, nil
}
