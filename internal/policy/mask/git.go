package mask

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

func (d *document) git() error {
	if _, err := gitrepo.ParseConfig([]byte(d.text)); err != nil {
		return err
	}
	isComment := func(line string) bool { return strings.IndexAny(strings.TrimLeft(line, " \t"), "#;") == 0 }
	inAliases := false
	for line := range d.lines(func(line string) bool { return !isComment(line) }) {
		line = d.trim(line)
		for strings.HasPrefix(d.at(line), "[") {
			inAliases = strings.HasPrefix(strings.ToLower(d.at(line)), "[alias]")
			line = d.trim(line.from(headerSize(d.at(line))))
		}
		name, _, assigns := strings.Cut(d.at(line), "=")
		if !assigns || strings.ContainsAny(name, "#;") {
			d.comment(line)
			continue
		}
		secret := !inAliases && secretGitKey(name)
		d.value(d.gitValue(line.from(len(name)+1), secret), secret)
	}
	return nil
}

// gitValue leaves out a secret's quotes only if it has no others, or one might lose its partner.
func (d *document) gitValue(value span, secret bool) span {
	inner := d.unquote(value)
	if secret && !strings.Contains(d.at(inner), `"`) {
		return inner
	}
	return d.trim(value)
}

// headerSize returns the length of the section header that a line starts with.
func headerSize(line string) int {
	quoted := false
	for i := 0; i < len(line); i++ {
		switch {
		case line[i] == '\\':
			i++
		case line[i] == '"':
			quoted = !quoted
		case line[i] == ']' && !quoted:
			return i + 1
		}
	}
	return len(line)
}

// secretGitKey leaves out the keys whose values name a key or a way to log in.
func secretGitKey(name string) bool {
	plain := []string{"signingkey", "sslkey", "proxysslkey", "proactiveauth", "smtpauth", "credentialsinurl"}
	return secretName(strings.TrimSpace(name)) && !slices.Contains(plain, lettersOf(name))
}

// ErrStandIn says that an edit has a stand-in whose secret cannot be put back.
var ErrStandIn = errors.New("a masked value was changed or moved")

// RestoreGit puts the secrets of a git config back into an edited copy of its masked form.
// A secret returns only to a line that is unchanged, and only if that is masked there as it was.
func RestoreGit(original, edited []byte) ([]byte, error) {
	masked, err := Apply(Git, original)
	if err != nil {
		return nil, err
	}
	var candidates []maskedLine
	for _, line := range gitLines(masked) {
		secret := original[line.start:line.end]
		if line.text != string(secret) {
			candidates = append(candidates, maskedLine{gitLine: line, original: secret})
		}
	}

	restored := bytes.Clone(edited)
	var changed []span
	for _, line := range gitLines(edited) {
		secret := originalOf(line, candidates)
		if secret != nil {
			copy(restored[line.start:], secret)
			changed = append(changed, line.span)
		}
	}

	secrets, err := find(Git, restored)
	if err != nil {
		return nil, err
	}
	shown := replace(restored, secrets)
	revealed := func(s span) bool { return !bytes.Equal(shown[s.start:s.end], edited[s.start:s.end]) }
	leftOver := func(s span) bool {
		return bytes.HasPrefix(restored[s.start:s.end], []byte(standIn(min(s.end-s.start, 6))))
	}
	if slices.ContainsFunc(changed, revealed) || slices.ContainsFunc(secrets, leftOver) {
		return nil, ErrStandIn
	}
	return restored, nil
}

// A gitLine is a line without its indentation, and the header that it is under.
type gitLine struct {
	span
	text, section string
}

type maskedLine struct {
	gitLine
	original []byte
	used     bool
}

func gitLines(data []byte) (lines []gitLine) {
	d, section := &document{text: string(data)}, ""
	for line := range d.lines(nil) {
		line = d.trim(line)
		if d.text[line.start] == '[' {
			section = d.at(line)
		}
		lines = append(lines, gitLine{span: line, text: d.at(line), section: section})
	}
	return lines
}

// originalOf prefers a line of the same section. After `git remote rename` there is none,
// and another section's will do if there is no doubt which.
func originalOf(line gitLine, candidates []maskedLine) (original []byte) {
	for i, candidate := range candidates {
		if candidate.text == line.text && candidate.section == line.section && !candidate.used {
			candidates[i].used = true
			return candidate.original
		}
	}
	for _, candidate := range candidates {
		if candidate.text != line.text {
			continue
		}
		if original != nil && !bytes.Equal(original, candidate.original) {
			return nil
		}
		original = candidate.original
	}
	return original
}
