package rules

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// Gemini CLI's priorities. A policy file's rule has its tier plus a thousandth of its own priority.
const (
	extensionTier = 2
	userTier      = 4
	adminTier     = 5

	outsideCorePriority  = 4.24
	corePriority         = 4.25
	allowedPriority      = 4.3
	confirmationPriority = 4.35
	excludePriority      = 4.4
)

const geminiShell = "run_shell_command"

// GeminiWorkModes are Gemini CLI's approval modes other than plan.
var GeminiWorkModes = []string{"default", "autoEdit", "yolo"}

// Gemini is what Gemini CLI's settings and policy files say, all layers together.
type Gemini struct {
	Rules Set
	// AllowedInPlan names a settings file that lets Cordon run in plan mode too, if there is one.
	AllowedInPlan string

	// input has the tool's arguments, which a rule's pattern sees as JSON.
	input map[string]json.RawMessage
}

type geminiSettings struct {
	Tools                         struct{ Allowed, Core, Exclude, ConfirmationRequired []string }
	PolicyPaths, AdminPolicyPaths []string
}

type geminiRule struct {
	// ToolName and CommandPrefix are each a string or a list.
	ToolName, CommandPrefix   any
	ArgsPattern, CommandRegex string
	Decision, DenyMessage     string
	Priority                  float64
	Modes                     []string
	Interactive               *bool
	Subagent, McpName         string
	ToolAnnotations           map[string]any
}

// GeminiHome is the folder with the user's settings.
func GeminiHome() string {
	return filepath.Join(cmp.Or(os.Getenv("GEMINI_CLI_HOME"), account.Process().Home()), ".gemini")
}

func geminiSystemDir() string {
	return systemDir("/etc/gemini-cli", "/Library/Application Support/GeminiCli", `C:\ProgramData\gemini-cli`)
}

// geminiFiles lists the settings files, the weakest first. project may be empty.
func geminiFiles(project string) []string {
	system := cmp.Or(os.Getenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH"), filepath.Join(geminiSystemDir(), "settings.json"))
	defaults := filepath.Join(filepath.Dir(system), "system-defaults.json")
	files := []string{
		cmp.Or(os.Getenv("GEMINI_CLI_SYSTEM_DEFAULTS_PATH"), defaults),
		filepath.Join(GeminiHome(), "settings.json"),
	}
	if project != "" {
		files = append(files, filepath.Join(project, ".gemini", "settings.json"))
	}
	return append(files, system)
}

// GeminiPolicyPaths returns policyPaths from every settings file that can be read.
func GeminiPolicyPaths(project string) (all []string) {
	for _, path := range geminiFiles(project) {
		var file geminiSettings
		_ = loadJSON(path, &file) // Gemini CLI does not start with such a file
		all = append(all, file.PolicyPaths...)
	}
	return all
}

// LoadGemini reads the rules for a call with this input. policies and
// adminPolicies are the paths on Gemini CLI's command line.
func LoadGemini(project string, input map[string]json.RawMessage, policies, adminPolicies []string) (Gemini, error) {
	g := Gemini{input: input}
	var allowed, core Set // a later file replaces these lists, and adds to the others
	for _, path := range geminiFiles(project) {
		var file geminiSettings
		if err := loadJSON(path, &file); err != nil {
			return g, err
		}
		tools := file.Tools
		if tools.Allowed != nil {
			allowed = listRules(tools.Allowed, Allow, allowedPriority, path)
		}
		if tools.Core != nil {
			core = listRules(tools.Core, Allow, corePriority, path)
			core = append(core, Rule{Decision: Deny, Name: "tools.core", Source: path, priority: outsideCorePriority})
		}
		if slices.ContainsFunc(tools.Allowed, allowsCordon) {
			g.AllowedInPlan = path
		}
		g.Rules = append(g.Rules, listRules(tools.Exclude, Deny, excludePriority, path)...)
		g.Rules = append(g.Rules, listRules(tools.ConfirmationRequired, Ask, confirmationPriority, path)...)
		policies = slices.Concat(policies, file.PolicyPaths)
		adminPolicies = slices.Concat(adminPolicies, file.AdminPolicyPaths)
	}
	g.Rules = slices.Concat(g.Rules, allowed, core)
	if len(policies) == 0 {
		policies = []string{filepath.Join(GeminiHome(), "policies")}
	}
	adminPolicies = append(adminPolicies, filepath.Join(geminiSystemDir(), "policies"))
	tiers := [][]string{extensionTier: extensionPolicies(), userTier: policies, adminTier: adminPolicies}
	for tier, places := range tiers {
		for _, place := range places {
			if err := g.addPolicies(paths.Expand(place, filepath.Dir(GeminiHome()), project), tier); err != nil {
				return g, err
			}
		}
	}
	return g, nil
}

func allowsCordon(entry string) bool {
	return strings.Contains(entry, "cordon") && strings.Contains(entry, " hook run --")
}

func extensionPolicies() (dirs []string) {
	top := filepath.Join(GeminiHome(), "extensions")
	entries, _ := os.ReadDir(top) // Gemini CLI would load none either
	for _, entry := range entries {
		dirs = append(dirs, filepath.Join(top, entry.Name(), "policies"))
	}
	return dirs
}

// listRules reads entries such as `run_shell_command(git push)`.
func listRules(entries []string, decision Decision, priority float64, source string) (set Set) {
	for _, entry := range entries {
		tool, prefix, narrowed := strings.Cut(entry, "(")
		if tool != geminiShell && tool != "ShellTool" {
			continue
		}
		rule := Rule{Decision: decision, Name: entry, Source: source, priority: priority}
		if narrowed {
			rule.matches = startsWithAny([]string{strings.TrimSuffix(prefix, ")")})
		}
		set = append(set, rule)
	}
	return set
}

func startsWithAny(prefixes []string) func(Command) bool {
	return func(c Command) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool {
			rest, found := strings.CutPrefix(c.Text, prefix)
			return found && (rest == "" || strings.IndexAny(rest, " \t\n\"") == 0)
		})
	}
}

// addPolicies reads a policy file, or a folder of them.
func (g *Gemini) addPolicies(place string, tier int) error {
	files, err := filesIn(place, ".toml")
	if err != nil {
		return err
	}
	if strings.HasSuffix(place, ".toml") && !paths.IsDir(place) {
		files = []string{place}
	}
	for _, path := range files {
		var file struct{ Rule []geminiRule }
		if err := loadTOML(path, &file); err != nil {
			return err
		}
		for i, written := range file.Rule {
			if !written.applies(tier) {
				continue
			}
			rule, err := g.compile(written)
			if err != nil {
				return unreadable(path, fmt.Errorf("rule %d: %w", i+1, err))
			}
			rule.Name, rule.Source = fmt.Sprint("number ", i+1), path
			rule.priority = float64(tier) + written.Priority/1000
			g.Rules = append(g.Rules, rule)
		}
	}
	return nil
}

// applies errs towards holding a command back, since the hook is told neither the
// mode nor who is calling. In plan mode Gemini CLI refuses Cordon's command line.
func (r geminiRule) applies(tier int) bool {
	forShell := slices.ContainsFunc(stringsOf(r.ToolName), func(tool string) bool {
		return tool == geminiShell || tool == "*"
	})
	if !forShell || r.McpName != "" || len(r.ToolAnnotations) > 0 {
		return false
	}
	modes := 0
	for _, mode := range GeminiWorkModes {
		if len(r.Modes) == 0 || slices.Contains(r.Modes, mode) {
			modes++
		}
	}
	if r.Decision != "allow" {
		return modes > 0
	}
	unconditional := modes == len(GeminiWorkModes) && r.Interactive == nil && r.Subagent == ""
	return unconditional && tier != extensionTier
}

func (g *Gemini) compile(written geminiRule) (Rule, error) {
	rule := Rule{Reason: written.DenyMessage}
	decision, known := map[string]Decision{"allow": Allow, "ask_user": Ask, "deny": Deny}[written.Decision]
	if !known {
		return rule, fmt.Errorf("the decision %.40q is not allow, ask_user or deny", written.Decision)
	}
	rule.Decision = decision
	pattern := written.ArgsPattern
	if written.CommandRegex != "" {
		pattern = `\x00"command":"(?:` + written.CommandRegex + ")"
	}
	prefixes := stringsOf(written.CommandPrefix)
	switch {
	case len(prefixes) > 0:
		rule.matches = startsWithAny(prefixes)
	case pattern != "":
		compiled, err := regexp.Compile(pattern) // RE2, as in Gemini CLI
		if err != nil {
			return rule, err
		}
		input := g.input
		rule.matches = func(c Command) bool { return compiled.MatchString(geminiArguments(input, c.Text)) }
	}
	return rule, nil
}

// geminiArguments is what a pattern sees: JSON with sorted keys, and a NUL on each side of a member.
func geminiArguments(input map[string]json.RawMessage, command string) string {
	var members []string
	for _, key := range slices.Sorted(maps.Keys(input)) {
		var value any = input[key]
		if key == "command" {
			value = command
		}
		members = append(members, "\x00"+compactJSON(key)+":"+compactJSON(value)+"\x00")
	}
	return "{" + strings.Join(members, ",") + "}"
}

func compactJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it came from JSON
	return strings.TrimSuffix(text.String(), "\n")
}
