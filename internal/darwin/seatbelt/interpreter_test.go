//go:build unix

package seatbelt

import (
	"regexp"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// An expr is a word, a string without its quotes, or a list.
type expr struct {
	word string
	list []expr
}

var token = regexp.MustCompile(`[()]|"[^"\\]*"|[^\s()"]+`)

func read(tokens []string) (list []expr, rest []string) {
	for len(tokens) > 0 && tokens[0] != ")" {
		e := expr{word: strings.Trim(tokens[0], `"`)}
		if tokens = tokens[1:]; e.word == "(" {
			e.word = ""
			e.list, tokens = read(tokens)
			tokens = tokens[1:] // panics if the list is not closed
		}
		list = append(list, e)
	}
	return list, tokens
}

// A call is what the kernel asks the profile about.
type call struct {
	op, path string
	// facts has the other filters that hold for it, such as "vnode-type SYMLINK".
	facts []string
}

// An interpreter judges calls as Seatbelt does, as far as that is known.
type interpreter struct {
	rules    []expr
	params   map[string]string
	patterns map[string]*regexp.Regexp
}

func interpret(profile Profile) *interpreter {
	rules, rest := read(token.FindAllString(profile.Text, -1))
	if len(rest) > 0 || rules[0].list[0].word != "version" {
		panic("the profile is malformed")
	}
	in := &interpreter{rules: rules[1:], params: map[string]string{}, patterns: map[string]*regexp.Regexp{}}
	for _, param := range profile.Params {
		name, value, _ := strings.Cut(param, "=")
		in.params[name] = value
	}
	return in
}

// allows panics unless the answer is the same whether the last match wins
// outright, or only among the rules that name the operation most exactly.
func (in *interpreter) allows(op, path string, facts ...string) bool {
	var last, closest bool
	best := -1
	for _, rule := range in.rules {
		if rank := in.rank(rule, call{op, path, facts}); rank >= 0 {
			if last = rule.list[0].word == "allow"; rank >= best {
				closest, best = last, rank
			}
		}
	}
	if last != closest {
		panic("the order of the rules decides " + op + " " + path)
	}
	return last
}

// rank is -1 if the rule does not match.
func (in *interpreter) rank(rule expr, c call) int {
	rank := -1
	var filters []expr
	for _, e := range rule.list[1:] {
		switch family, wild := strings.CutSuffix(e.word, "*"); {
		case e.list != nil && e.list[0].word != "with":
			filters = append(filters, e)
		case e.word == c.op:
			rank = 2
		case wild && strings.HasPrefix(c.op, family):
			rank = max(rank, 1)
		case e.word == "default" && c.op != "file-link" && c.op != "file-clone":
			rank = 0
		}
	}
	if rank >= 0 && len(filters) > 0 && !in.any(filters, c) {
		return -1
	}
	return rank
}

func (in *interpreter) any(filters []expr, c call) bool {
	return slices.ContainsFunc(filters, func(f expr) bool { return in.matches(f, c) })
}

func (in *interpreter) matches(filter expr, c call) bool {
	switch kind, args := filter.list[0].word, filter.list[1:]; kind {
	case "require-any":
		return in.any(args, c)
	case "require-all":
		return !slices.ContainsFunc(args, func(f expr) bool { return !in.matches(f, c) })
	case "require-not":
		return !in.matches(args[0], c)
	case "literal":
		return c.path == in.param(args[0])
	case "subpath":
		return paths.Within(c.path, in.param(args[0]))
	case "regex":
		pattern := in.param(args[0])
		if in.patterns[pattern] == nil {
			in.patterns[pattern] = regexp.MustCompile(pattern)
		}
		return in.patterns[pattern].MatchString(c.path)
	case "remote", "local":
		if args[0].word == "unix-socket" {
			return in.matches(args[1], c)
		}
		return slices.Contains(c.facts, kind+" "+args[0].word+" "+args[1].word)
	default:
		stem, prefix := strings.CutSuffix(kind, "-prefix")
		return slices.ContainsFunc(c.facts, func(fact string) bool {
			return slices.ContainsFunc(args, func(arg expr) bool {
				return fact == kind+" "+arg.word || prefix && strings.HasPrefix(fact, stem+" "+arg.word)
			})
		})
	}
}

// param panics for a path that is written out.
func (in *interpreter) param(e expr) string {
	value, ok := in.params[e.list[1].word]
	if e.list[0].word != "param" || !ok {
		panic("no such parameter")
	}
	return value
}
