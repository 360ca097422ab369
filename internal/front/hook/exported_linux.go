package hook

import (
	"strconv"
	"strings"
)

// A declared variable is a line of a shell's `export -p` or `declare -p`.
type declared struct {
	flags, name, value string
	set                bool
}

// isPlain is true of a string that has a value and is not exported. A read-only one lasts as any other.
func (d declared) isPlain() bool { return d.set && (d.flags == "--" || d.flags == "-r") }

// isLost is true of a variable that the next command cannot have as it is, such as an array or an integer.
func (d declared) isLost() bool {
	if !d.set || d.name == "PIPESTATUS" || strings.HasPrefix(d.name, "BASH_") {
		return false
	}
	if strings.ContainsAny(d.flags, "aA") {
		return true
	}
	return !d.isPlain() && !strings.Contains(d.flags, "x")
}

func parseDeclared(text string) (variables []declared) {
	for text != "" {
		var words []string
		words, text = cutLine(text)
		if len(words) < 2 {
			continue
		}
		var d declared
		if strings.HasPrefix(words[1], "-") && len(words) > 2 {
			d.flags, words = words[1], words[1:]
		}
		d.name, d.value, d.set = strings.Cut(words[1], "=")
		variables = append(variables, d)
	}
	return variables
}

// parseExported reads what a shell's `export -p` prints. It leaves out arrays, and names that have no value.
func parseExported(text string) map[string]string {
	variables := map[string]string{}
	for _, d := range parseDeclared(text) {
		if d.set && !strings.ContainsAny(d.flags, "aA") {
			variables[d.name] = d.value
		}
	}
	return variables
}

// cutLine returns the words up to the first line end outside quotes.
func cutLine(text string) (words []string, rest string) {
	var word strings.Builder
	for text != "" && text[0] != '\n' {
		var part string
		switch {
		case text[0] == ' ':
			words, text = append(words, word.String()), text[1:]
			word.Reset()
		case text[0] == '\'':
			part, text, _ = strings.Cut(text[1:], "'")
		case text[0] == '"':
			part, text = cutQuoted(text[1:], '"', cutPlainEscape)
		case strings.HasPrefix(text, "$'"):
			part, text = cutQuoted(text[2:], '\'', cutCEscape)
		default:
			part, text = text[:1], text[1:]
		}
		word.WriteString(part)
	}
	return append(words, word.String()), strings.TrimPrefix(text, "\n")
}

// cutQuoted reads up to a closing quote. escape gets what follows each backslash.
func cutQuoted(text string, quote byte, escape func(string) (byte, string)) (value, rest string) {
	var read []byte
	for text != "" && text[0] != quote {
		next := text[0]
		text = text[1:]
		if next == '\\' && text != "" {
			next, text = escape(text)
		}
		read = append(read, next)
	}
	return string(read), strings.TrimPrefix(text, string(quote))
}

func cutPlainEscape(text string) (byte, string) { return text[0], text[1:] }

func cutCEscape(text string) (byte, string) {
	const letters, meanings, octalDigits = "abEefnrtv", "\a\b\x1b\x1b\f\n\r\t\v", 3
	if i := strings.IndexByte(letters, text[0]); i >= 0 {
		return meanings[i], text[1:]
	}
	code, err := strconv.ParseUint(text[:min(len(text), octalDigits)], 8, 8)
	if err != nil || len(text) < octalDigits {
		return text[0], text[1:]
	}
	return byte(code), text[octalDigits:]
}
