// Package redact takes secret values out of text that is about to be stored.
package redact

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cordon-run/cordon/internal/environ"
)

const mask = "[redacted]"

// minSecret keeps values such as "1" and "true" from blanking ordinary text.
const minSecret = 6

// A Redactor knows the secrets of one run.
type Redactor struct{ known *strings.Replacer }

// New returns a redactor for the values of the variables that look secret by
// their names, in the environments and wherever the arguments assign one.
func New(args []string, envs ...[]string) *Redactor {
	type secret struct{ value, mask string }
	var secrets []secret
	add := func(name, value, masked string) {
		if len(value) >= minSecret && environ.SecretName(name) {
			secrets = append(secrets, secret{value, masked})
		}
	}
	for _, entry := range slices.Concat(envs...) {
		name, value, _ := strings.Cut(entry, "=")
		add(name, value, "[redacted:"+name+"]")
	}
	for i, arg := range args {
		if i > 0 && strings.HasPrefix(args[i-1], "--") && !strings.Contains(args[i-1], "=") && !strings.HasPrefix(arg, "-") {
			add(args[i-1], arg, mask)
		}
		for _, found := range assignments(arg) {
			add(found.name, arg[found.start:found.end], mask)
		}
	}
	// The longest first, as one secret may start with another.
	slices.SortStableFunc(secrets, func(a, b secret) int { return cmp.Compare(len(b.value), len(a.value)) })
	var pairs []string
	for _, s := range secrets {
		pairs = append(pairs, s.value, s.mask)
	}
	return &Redactor{known: strings.NewReplacer(pairs...)}
}

// Text returns text without the known secrets and without what is shaped like one.
func (r *Redactor) Text(text string) string {
	text = r.known.Replace(text)
	for _, s := range shapes {
		if slices.ContainsFunc(s.hints, func(hint string) bool { return strings.Contains(text, hint) }) {
			text = s.pattern().ReplaceAllString(text, "${keep}"+mask+"${after}")
		}
	}
	var out strings.Builder
	done := 0
	for _, found := range assignments(text) {
		out.WriteString(text[done:found.start] + mask)
		done = found.end
	}
	return out.String() + text[done:]
}

// A shape is compiled and tried only on text that holds one of its hints.
type shape struct {
	hints   []string
	pattern func() *regexp.Regexp
}

func shaped(pattern string, hints ...string) shape {
	return shape{hints, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })}
}

var shapes = []shape{
	shaped(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY.*?(?:-----END [A-Z ]*-----|$)`, "PRIVATE KEY"),
	shaped(`(?P<keep>://[^\s/:@]*:)[^\s/@]+(?P<after>@)`, "://"),
	shaped(`(?i)(?P<keep>authorization: *(?:[a-z]+ +)?|\bbearer +)[\w.~+/=-]{8,}`, "uthorization:", "earer ", "UTHORIZATION:"),
	shaped(`\b(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_live_|pypi-|hf_|AIza)[A-Za-z0-9][\w-]{19,}`,
		"ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "xox", "sk-", "k_live_", "pypi-", "hf_", "AIza"),
	shaped(`\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`, "AKIA", "ASIA"),
	shaped(`\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}`, "eyJ"),
}

type assignment struct {
	name       string
	start, end int // of the value
}

// assignments finds NAME=VALUE, --name VALUE, "name": "value" and a header's
// Some-Name: VALUE, for the names that look secret.
func assignments(text string) (found []assignment) {
	inName := func(c byte) bool {
		return c == '_' || c == '-' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
	}
	for i := 0; i < len(text); i++ {
		start := i
		for i < len(text) && inName(text[i]) {
			i++
		}
		name, rest := text[start:i], text[i:]
		switch {
		case name == "":
			continue
		case strings.HasPrefix(rest, "="), strings.HasPrefix(rest, " ") && strings.HasPrefix(name, "--"):
			rest = rest[1:]
		case strings.HasPrefix(rest, `":`), strings.HasPrefix(rest, ": ") && strings.Contains(name, "-"):
			rest = strings.TrimLeft(rest[2:], " ")
		default:
			continue
		}
		if !environ.SecretName(name) {
			continue
		}
		stops := " \t\r\n;&|,\"'`)}"
		if rest != "" && (rest[0] == '"' || rest[0] == '\'') {
			stops, rest = rest[:1]+"\n", rest[1:]
		}
		size := strings.IndexAny(rest, stops)
		if size < 0 {
			size = len(rest)
		}
		// A reference to a variable, another option and a mask are not secrets.
		if size > 0 && rest[0] != '$' && rest[0] != '-' && !strings.HasPrefix(rest, "[redacted") {
			i = len(text) - len(rest) + size
			found = append(found, assignment{name, i - size, i})
		}
	}
	return found
}
