package interpreter

import (
	"path"
	"strings"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// A shebang is the command in a script's first line, less any env in front of it.
type shebang struct{ env, command []string }

// maxShebang is far more than a kernel reads.
const maxShebang = 1024

// parseShebang returns no command for a line that it cannot be sure of.
func parseShebang(script string) (s shebang) {
	script, _ = textfmt.CutBOM(script)
	line, _, _ := strings.Cut(script, "\n")
	line, _, _ = strings.Cut(line, "\r")
	line, ok := strings.CutPrefix(line, "#!")
	if !ok || len(line) > maxShebang || strings.ContainsRune(line, 0) {
		return shebang{}
	}
	// Linux would pass all after the program as one argument. Authors mean what macOS does.
	words := split(line)
	if len(words) == 0 || path.Base(words[0]) != "env" {
		return shebang{command: words}
	}
	for words = words[1:]; len(words) > 0; words = words[1:] {
		word := words[0]
		for _, option := range []string{"-S", "--split-string=", "--split-string"} {
			word = strings.TrimPrefix(word, option)
		}
		switch {
		case word == "" || word == "--":
		case word[0] == '-' || word[0] == '=' || strings.Contains(line, "${"):
			return shebang{}
		case strings.Contains(word, "="):
			s.env = append(s.env, word)
		default:
			s.command = append([]string{word}, words[1:]...)
			return s
		}
	}
	return shebang{}
}

// split is at blanks outside quotes, up to a comment. It is nil if a quote stays open.
func split(line string) (words []string) {
	for {
		line = strings.TrimLeft(line, " \t")
		if line == "" || line[0] == '#' {
			return words
		}
		word := ""
		for line != "" && !strings.ContainsAny(line[:1], " \t") {
			part, rest, closed := line[:1], line[1:], true
			if part == `"` || part == "'" {
				part, rest, closed = strings.Cut(rest, part)
			}
			word, line = word+part, rest
			if !closed {
				return nil
			}
		}
		words = append(words, word)
	}
}
