package redact

import (
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/environ"
)

// secretName leaves out names that only sound secret, Go's test verdict and Python's sort key.
func secretName(name string) bool {
	lower := strings.ToLower(strings.TrimLeft(name, "-"))
	switch {
	case name == "PASS", name == "key":
		return false
	case strings.HasPrefix(lower, "no-"), strings.HasPrefix(lower, "sort"):
		return false
	case strings.HasSuffix(lower, "-file"), strings.HasSuffix(lower, "-stdin"):
		return false
	}
	return environ.SecretName(name)
}

// secretOption reports whether an argument is the value of an option for a secret.
func secretOption(args []string, i int) bool {
	if i == 0 || strings.HasPrefix(args[i], "-") || strings.Contains(args[i-1], "=") {
		return false
	}
	if args[i-1] == "-u" || args[i-1] == "--user" {
		user, _, login := strings.Cut(args[i], ":")
		return login && strings.Trim(user, "0123456789") != ""
	}
	return strings.HasPrefix(args[i-1], "--") && secretName(args[i-1])
}

// ReadsSecret reports whether a command has an option such as --password-stdin.
func ReadsSecret(args []string) bool {
	return slices.ContainsFunc(strings.Fields(strings.Join(args, " ")), func(word string) bool {
		namesInput := strings.Contains(word, "stdin") || strings.HasPrefix(word, "--with-")
		return strings.HasPrefix(word, "--") && namesInput && environ.SecretName(word)
	})
}

type span struct{ start, end int }

func maskAssignments(text string, loose bool) string {
	var out strings.Builder
	done := 0
	for _, value := range assignments(text, loose) {
		out.WriteString(text[done:value.start] + mask)
		done = value.end
	}
	return out.String() + text[done:]
}

// assignments finds the values in NAME=VALUE, --name VALUE, "name": VALUE and
// Some-Name: VALUE, for names that look secret. If loose, it also takes the
// name: VALUE and name = VALUE of settings files. It reads the text once.
func assignments(text string, loose bool) (found []span) {
	for i := 0; i < len(text); i++ {
		start := i
		for i < len(text) && inName(text[i]) {
			i++
		}
		if i == start {
			continue
		}
		rest, ok := afterSeparator(text[start:i], text[i:], loose)
		if !ok || rest == "" || !secretName(text[start:i]) {
			continue
		}
		if value := valueIn(rest); value.end > value.start {
			offset := len(text) - len(rest)
			i = offset + value.end
			found = append(found, span{offset + value.start, i})
		}
	}
	return found
}

func inName(c byte) bool {
	letter := 'a' <= c|0x20 && c|0x20 <= 'z'
	digit := '0' <= c && c <= '9'
	punctuation := c == '_' || c == '-'
	return letter || digit || punctuation
}

// valueIn returns the value at the start of text, without its quotes. It is empty if that is no secret.
func valueIn(text string) span {
	start, stops := 0, " \t\r\n;&|,\"'`)}"
	switch text[0] {
	case '\'':
		start, stops = 1, "'\n"
	case '"':
		start, stops = 1, "\"\n`"
	}
	// A reference to a variable, another option and a mask are not secrets.
	isReference := strings.HasPrefix(text[start:], "$") && text[0] != '\''
	if isReference || strings.HasPrefix(text[start:], "-") || strings.HasPrefix(text[start:], "[redacted") {
		return span{}
	}
	end := start
	for end < len(text) && strings.IndexByte(stops, text[end]) < 0 && !strings.HasPrefix(text[end:], "$(") {
		end++
	}
	return span{start, end}
}

func afterSeparator(name, rest string, loose bool) (value string, ok bool) {
	if strings.HasPrefix(rest, " ") && strings.HasPrefix(name, "--") {
		return rest[1:], true
	}
	if value, ok := strings.CutPrefix(rest, "="); ok && !loose {
		return value, true
	}
	quoted := strings.HasPrefix(rest, `"`) || strings.HasPrefix(rest, "'")
	if quoted {
		rest = rest[1:]
	}
	rest = strings.TrimLeft(rest, " ")
	colon := ": "
	if quoted {
		colon = ":" // JSON needs no space
	}
	if !strings.HasPrefix(rest, "=") && !strings.HasPrefix(rest, colon) {
		return "", false
	}
	if !loose && !quoted && !strings.Contains(name, "-") {
		return "", false
	}
	return strings.TrimLeft(rest[1:], " "), true
}
