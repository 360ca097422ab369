package rules

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/account"
)

// CodexHome is the folder with the user's settings.
func CodexHome() string {
	return cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(account.Process().Home(), ".codex"))
}

// LoadCodex reads the rules that apply to a session in this folder.
func LoadCodex(project string) (Set, error) {
	system := systemDir("/etc/codex", "/etc/codex", `C:\ProgramData\OpenAI\Codex`)
	set, err := codexRequirements(filepath.Join(system, "requirements.toml"))
	if err != nil {
		return nil, err
	}
	layers := []string{system, CodexHome()}
	for _, dir := range fromRepository(project) {
		layers = append(layers, filepath.Join(dir, ".codex"))
	}
	for _, layer := range layers {
		files, err := filesIn(filepath.Join(layer, "rules"), ".rules")
		if err != nil {
			return nil, err
		}
		for _, path := range files {
			if err := load(path, func(text []byte) error { return set.addStarlark(path, text) }); err != nil {
				return nil, err
			}
		}
	}
	return set, nil
}

// codexRequirements reads an administrator's rules.
func codexRequirements(path string) (set Set, err error) {
	var file struct {
		Rules struct {
			PrefixRules []struct {
				Decision, Justification string
				Pattern                 []struct {
					Token string
					AnyOf []string `toml:"any_of"`
				}
			} `toml:"prefix_rules"`
		}
	}
	if err := loadTOML(path, &file); err != nil {
		return nil, err
	}
	for _, rule := range file.Rules.PrefixRules {
		var pattern [][]string
		for _, word := range rule.Pattern {
			if word.Token != "" {
				word.AnyOf = append(word.AnyOf, word.Token)
			}
			pattern = append(pattern, word.AnyOf)
		}
		if err := set.addPrefix(path, pattern, rule.Decision, rule.Justification); err != nil {
			return nil, unreadable(path, err)
		}
	}
	return set, nil
}

// addPrefix adds a rule whose pattern has the alternatives for each of a command's first words.
func (s *Set) addPrefix(source string, pattern [][]string, decision, reason string) error {
	rule := Rule{Source: source, Reason: reason}
	switch decision {
	case "allow":
		return nil // the strictest match decides, so this lifts nothing
	case "prompt":
		rule.Decision = Ask
	case "forbidden":
		rule.Decision = Deny
	default:
		return fmt.Errorf("the decision %.40q is not allow, prompt or forbidden", decision)
	}
	if len(pattern) == 0 {
		return errors.New("a pattern is empty")
	}
	var names []string
	for _, alternatives := range pattern {
		names = append(names, strings.Join(alternatives, "|"))
	}
	rule.Name = "`" + strings.Join(names, " ") + "`"
	rule.matches = func(c Command) bool {
		return len(c.Words) >= len(pattern) && slices.EqualFunc(pattern, c.Words[:len(pattern)], slices.Contains)
	}
	*s = append(*s, rule)
	return nil
}
