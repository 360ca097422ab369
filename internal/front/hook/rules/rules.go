// Package rules applies a person's own rules for commands, as they are written in
// an agent's settings. The agent itself sees only Cordon's command line.
//
// These rules can only hold a command back. What they let pass still runs confined.
package rules

import (
	"regexp"
	"slices"
	"strings"
)

// A Decision is what a rule says. A larger one is stricter.
type Decision int

// The decisions.
const (
	Allow Decision = iota
	Ask
	Deny
)

// A Rule is one of the person's rules.
type Rule struct {
	Decision Decision
	// Name is the rule as it was written, and Source is where.
	Name, Source string
	// Reason is the person's own message for the model, if any.
	Reason string

	// Of the rules that match, the highest priority decides, and then the strictest.
	priority float64
	// matches is nil for a rule that covers every command.
	matches func(Command) bool
}

func (r Rule) String() string {
	text := "the rule " + r.Name + " in " + r.Source
	if r.Reason != "" {
		text += " (" + r.Reason + ")"
	}
	return text
}

// A Set is all the rules of one agent.
type Set []Rule

// Check returns the strictest rule that decides any part of the script.
// With none, its decision is [Allow].
func (s Set) Check(script Script) Rule {
	var strictest Rule
	if !slices.ContainsFunc(s, func(r Rule) bool { return r.Decision != Allow }) {
		return strictest
	}
	commands := script.Commands
	if len(commands) == 0 {
		commands = []Command{{Text: script.Text}}
	}
	for _, command := range commands {
		strictest = stricter(strictest, s.decide(command))
	}
	for _, command := range script.Commands {
		for _, spelling := range command.spellings(0) {
			strictest = stricter(strictest, s.decideByPattern(spelling))
		}
	}
	return strictest
}

// CheckWithLine is [Set.Check] for an agent whose rules also see the whole text, as in `curl * | sh`.
func (s Set) CheckWithLine(script Script) Rule {
	return stricter(s.Check(script), s.decideByPattern(Command{Text: strings.TrimSpace(script.Text)}))
}

// decideByPattern leaves out a rule for every command, whose exceptions need not list each spelling.
func (s Set) decideByPattern(command Command) Rule {
	rule := s.decide(command)
	if rule.matches == nil {
		return Rule{}
	}
	return rule
}

func (s Set) decide(command Command) Rule {
	best := Rule{priority: -1}
	for _, rule := range s {
		switch {
		case rule.matches != nil && !rule.matches(command):
		case rule.priority > best.priority:
			best = rule
		case rule.priority == best.priority:
			best = stricter(best, rule)
		}
	}
	return best
}

func stricter(a, b Rule) Rule {
	if b.Decision > a.Decision {
		return b
	}
	return a
}

// wildcard matches a command's whole text. The replacer turns the wildcards of
// the quoted pattern into expressions. A last " *" also matches no arguments.
func wildcard(pattern string, wildcards *strings.Replacer) func(Command) bool {
	if pattern == "*" {
		return nil
	}
	expression := wildcards.Replace(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "\ufffd")))
	start, open := strings.CutSuffix(expression, " .*")
	if open {
		expression = start + "( .*)?"
	}
	compiled := regexp.MustCompile("(?s)^" + expression + "$")
	return func(c Command) bool { return compiled.MatchString(c.Text) }
}
