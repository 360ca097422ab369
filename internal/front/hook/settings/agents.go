package settings

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/internal/front/hook/rules"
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
	Matcher string    `json:"matcher,omitempty"`
	Hooks   []handler `json:"hooks"`
}

type handler struct {
	Type      string `json:"type"`
	Command   string `json:"command"`
	OnFailure string `json:"onFailure,omitempty"`
}

// blockOnFailure ends a hook's command, since the shell's 127 for a missing binary would let the tool through.
const blockOnFailure = " || exit 2"

func layoutOf(agent hook.Agent, l hook.Launcher, project string) layout {
	switch agent.Name {
	case "claude":
		return claudeLayout(agent, l, project)
	case "codex":
		return codexLayout(agent, l, project)
	case "gemini":
		return geminiLayout(agent, l, project)
	}
	return layout{".opencode", rules.OpencodeHome(), []file{{"plugins/cordon.js", whole{"//", OpencodePlugin(l)}}}}
}

// OpencodePlugin returns the text of the plugin that calls the hook.
func OpencodePlugin(l hook.Launcher) string {
	agent, _ := hook.Find("opencode")
	settings := encode(map[string]any{"hook": l.Hook(agent), "starts": starts(agent, l)})
	return strings.Replace(plugin, "SETTINGS", settings, 1)
}

// toolHook is the entry that runs args before the agent's shell tool.
func toolHook(agent hook.Agent, args []string, onFailure string) list {
	command := hook.Quote(args...) + blockOnFailure
	return list{
		path:     []string{"hooks", agent.Event},
		items:    []any{group{"^(" + strings.Join(agent.Tools, "|") + ")$", []handler{{"command", command, onFailure}}}},
		commands: []string{command},
		ours: func(command string) bool {
			return callsCordon(command, args[0], " hook "+agent.Name+" ") && strings.HasSuffix(command, blockOnFailure)
		},
	}
}

// wroteHook tells Cordon which files in /tmp are the agent's own.
func wroteHook(agent hook.Agent, binary string) list {
	words := " hook " + agent.Name
	command := hook.Quote(binary) + words
	handlers := []handler{{Type: "command", Command: command}}
	return list{
		path:     []string{"hooks", agent.WroteEvent},
		items:    []any{group{Matcher: "^" + agent.WriteTool + "$", Hooks: handlers}},
		commands: []string{command},
		ours: func(command string) bool {
			return callsCordon(command, binary, words) && strings.HasSuffix(command, words)
		},
	}
}

// starts is [hook.Launcher.Starts] as shell text.
func starts(agent hook.Agent, l hook.Launcher) (texts []string) {
	for _, start := range l.For(agent).Starts() {
		texts = append(texts, hook.Quote(start...))
	}
	return texts
}

// codexLayout has rules that let Cordon out of Codex's sandbox, where it cannot
// start. They leave that sandbox on for all else.
func codexLayout(agent hook.Agent, l hook.Launcher, project string) layout {
	l.Workspace = project
	args := l.Hook(agent)
	if project == "" {
		args = append(args, "--workspace", ".") // so that no shape of event lets the model's workdir count
	}
	var allowed string
	for _, start := range l.For(agent).Starts() {
		allowed += fmt.Sprintf("prefix_rule(pattern = %s, decision = \"allow\")\n", encode(start))
	}
	return layout{".codex", rules.CodexHome(), []file{
		{"hooks.json", lists{toolHook(agent, args, "block"), wroteHook(agent, l.Binary)}},
		{"rules/cordon.rules", whole{"#", allowed}},
	}}
}

// callsCordon reports whether a command starts with this binary, or one that may
// have been it, and then these words. Other programs have a "hook claude" too.
func callsCordon(command, binary, words string) bool {
	if strings.HasPrefix(command, hook.Quote(binary)+words) {
		return true
	}
	program, _, found := strings.Cut(command, words)
	path := strings.ReplaceAll(strings.Trim(program, "'"), `'"'"'`, "'")
	if !found || hook.Quote(path) != program {
		return false
	}
	return filepath.IsAbs(path) && strings.HasPrefix(filepath.Base(path), "cordon")
}

func encode(v any) string {
	text, _ := json.Marshal(v) // it is plain data
	return string(text)
}

// whole is an editor of a file that is all Cordon's.
type whole struct{ comment, text string }

func (w whole) mark() string { return w.comment + " Written by `cordon init`" }

func (w whole) isOurs(text string) bool {
	text, _ = textfmt.CutBOM(text)
	return strings.HasPrefix(text, w.mark())
}

func (w whole) install(text string) (string, error) {
	if text != "" && !w.isOurs(text) {
		return "", errors.New("it was not written by `cordon init`")
	}
	return w.mark() + ", which replaces this file and with --undo removes it.\n" + w.text, nil
}

func (w whole) remove(text string) (string, error) {
	if w.isOurs(text) {
		return "", nil
	}
	return text, nil
}
