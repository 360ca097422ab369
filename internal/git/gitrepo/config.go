package gitrepo

import (
	"errors"
	"strings"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// MaxConfig is the size of the largest config file that is read.
const MaxConfig = 1 << 20

// A Setting is one line of a git config file. Section and Key are in lower case.
type Setting struct{ Section, Subsection, Key, Value string }

// Name returns the setting's name as git spells it.
func (s Setting) Name() string {
	if s.Subsection == "" {
		return s.Section + "." + s.Key
	}
	return s.Section + "." + s.Subsection + "." + s.Key
}

func (s Setting) isInclude() bool {
	return s.Key == "path" && (s.Section == "include" || s.Section == "includeif")
}

var errSyntax = errors.New("not valid git config")

// ParseConfig reads git's config syntax. What git might read in another way is
// an error, because the result decides whether a change is let through.
func ParseConfig(data []byte) ([]Setting, error) {
	data, _ = textfmt.CutBOM(data)
	text := strings.ReplaceAll(string(data), "\r\n", "\n")
	if strings.ContainsAny(text, "\x00\r\v\f") {
		return nil, errSyntax
	}
	var settings []Setting
	var current Setting
	for {
		var err error
		text = strings.TrimLeft(text, " \t\n")
		switch {
		case text == "":
			return settings, nil
		case text[0] == '#' || text[0] == ';':
			_, text, _ = strings.Cut(text, "\n")
		case text[0] == '[':
			current, text, err = parseHeader(text[1:])
		case isLetter(text[0]) && current.Section != "":
			current.Key, text = cutName(text, "-")
			current.Value, text, err = parseValue(text)
			settings = append(settings, current)
		default:
			err = errSyntax
		}
		if err != nil {
			return nil, err
		}
	}
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func cutName(text, punctuation string) (name, rest string) {
	n := 0
	inName := func(c byte) bool { return isLetter(c) || isDigit(c) || strings.IndexByte(punctuation, c) >= 0 }
	for n < len(text) && inName(text[n]) {
		n++
	}
	return strings.ToLower(text[:n]), text[n:]
}

func parseHeader(text string) (header Setting, rest string, err error) {
	name, text := cutName(text, "-.")
	var dotted bool
	header.Section, header.Subsection, dotted = strings.Cut(name, ".")
	if header.Section == "" || dotted && header.Subsection == "" {
		return header, "", errSyntax
	}
	if rest, ok := strings.CutPrefix(text, "]"); ok {
		return header, rest, nil
	}
	quoted := strings.TrimLeft(text, " \t")
	if dotted || quoted == text || !strings.HasPrefix(quoted, `"`) {
		return header, "", errSyntax
	}
	var subsection []byte
	for i := 1; i+1 < len(quoted) && quoted[i] != '\n'; i++ {
		if quoted[i] == '"' {
			if quoted[i+1] != ']' || len(subsection) == 0 {
				break
			}
			header.Subsection = string(subsection)
			return header, quoted[i+2:], nil
		}
		if quoted[i] == '\\' {
			i++
			if quoted[i] == '\n' {
				break
			}
		}
		subsection = append(subsection, quoted[i])
	}
	return header, "", errSyntax
}

func parseValue(text string) (value, rest string, err error) {
	text = strings.TrimLeft(text, " \t")
	if text == "" || text[0] == '\n' {
		return "true", text, nil
	}
	if text[0] != '=' {
		return "", "", errSyntax
	}
	var out []byte
	kept, quoted, i := 0, false, 1 // kept leaves out blanks at the end
	for ; i < len(text) && text[i] != '\n'; i++ {
		switch c := text[i]; {
		case !quoted && (c == '#' || c == ';'):
			_, rest, _ = strings.Cut(text[i:], "\n")
			return string(out[:kept]), rest, nil
		case !quoted && (c == ' ' || c == '\t'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
			if i < len(text) && text[i] != '\n' {
				escape := strings.IndexByte(`ntb\"`, text[i])
				if escape < 0 {
					return "", "", errSyntax
				}
				out = append(out, "\n\t\b\\\""[escape])
			}
		default:
			out = append(out, c)
		}
		kept = len(out)
	}
	if quoted {
		return "", "", errSyntax
	}
	return string(out[:kept]), text[min(i, len(text)):], nil
}
