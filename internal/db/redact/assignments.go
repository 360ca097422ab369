package redact

import (
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/environ"
)

// secretName leaves out names that only sound secret, Go's test verdict and Python's sort key.
func secretName(name string) bool {
	lower := strings.ToLower(strings.TrimLeft(name, "-"))
	return name != "PASS" && name != "key" && !strings.HasPrefix(lower, "no-") && !strings.HasPrefix(lower, "sort") &&
		!strings.HasSuffix(lower, "-file") && !strings.HasSuffix(lower, "-stdin") && environ.SecretName(name)
}

// secretOption reports whether an argument is the value of an option for a secret.
func secretOption(args []string, i int) bool {
	if i == 0 || strings.HasPrefix(args[i], "-") || strings.Contains(args[i-1], "=") {
		return false
	}
	if user, _, login := strings.Cut(args[i], ":"); args[i-1] == "-u" || args[i-1] == "--user" {
		return login && strings.Trim(user, "0123456789") != ""
	}
	return strings.HasPrefix(args[i-1], "--") && secretName(args[i-1])
}

// ReadsSecret reports whether a command has an option such as --password-stdin.
func ReadsSecret(args []string) bool {
	return slices.ContainsFunc(strings.Fields(strings.Join(args, " ")), func(word string) bool {
		return strings.HasPrefix(word, "--") && (strings.Contains(word, "stdin") || strings.HasPrefix(word, "--with-")) && environ.SecretName(word)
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
	inName := func(c byte) bool {
		return c == '_' || c == '-' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
	}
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
		stops := " \t\r\n;&|,\"'`)}"
		switch rest[0] {
		case '\'':
			stops, rest = "'\n", rest[1:]
		case '"':
			stops, rest = "\"\n`", rest[1:]
		}
		// A reference to a variable, another option and a mask are not secrets.
		if strings.HasPrefix(rest, "$") && stops[0] != '\'' || strings.HasPrefix(rest, "-") || strings.HasPrefix(rest, "[redacted") {
			continue
		}
		size := 0
		for size < len(rest) && strings.IndexByte(stops, rest[size]) < 0 && !strings.HasPrefix(rest[size:], "$(") {
			size++
		}
		if size > 0 {
			i = len(text) - len(rest) + size
			found = append(found, span{i - size, i})
		}
	}
	return found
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
	separated := strings.HasPrefix(rest, "=") || strings.HasPrefix(rest, ": ") || quoted && strings.HasPrefix(rest, ":")
	if !separated || !loose && !quoted && !strings.Contains(name, "-") {
		return "", false
	}
	return strings.TrimLeft(rest[1:], " "), true
}
