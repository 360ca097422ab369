// Package frontmatter reads the top of a SKILL.md as people write it, and says
// where that departs from the Agent Skills specification.
package frontmatter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// Weight says how much a problem matters.
type Weight int

// The weights.
const (
	Saved  Weight = iota // how the file was saved: worth a word, and within the specification
	Fault                // something had to be guessed or done without
	Strict               // against the specification, and harmless
)

// A Problem is one departure from a clean file.
type Problem struct {
	Weight Weight
	Text   string
}

// Matter is what could be read. A value that could not is empty.
type Matter struct {
	Name, Description, License, Compatibility string
	AllowedTools                              []string
	Metadata                                  map[string]string
	Body                                      string
	Problems                                  []Problem
}

// ErrOpen means that the text ends inside the front matter.
var ErrOpen = errors.New("its front matter has no closing --- line")

func (m *Matter) note(weight Weight, format string, args ...any) {
	const most = 50
	alike := 0
	for _, p := range m.Problems {
		if p.Weight == weight {
			alike++
		}
	}
	if alike < most {
		m.Problems = append(m.Problems, Problem{weight, fmt.Sprintf(format, args...)})
	}
}

// Parse reads a file, or its first lines. It fails only if nothing there describes a skill.
func Parse(data []byte) (*Matter, error) {
	m := &Matter{}
	text := m.decode(data)
	if trimmed := strings.TrimLeft(text, " \t\n"); trimmed != text {
		text = trimmed
		m.note(Fault, "blank space comes before the front matter")
	}
	isFence := func(line string) bool { return strings.TrimRight(line, " \t\n") == "---" }
	first, rest, _ := strings.Cut(text, "\n")
	if !isFence(first) {
		return nil, errors.New("it does not start with front matter between --- lines")
	}
	size := 0
	for line := range strings.Lines(rest) {
		if isFence(line) {
			m.Body = rest[size+len(line):]
			m.read(rest[:size])
			if m.Name == "" && m.Description == "" {
				return nil, errors.New("its front matter has neither a name nor a description that can be read")
			}
			m.checkLengths()
			return m, nil
		}
		size += len(line)
	}
	return nil, ErrOpen
}

func (m *Matter) decode(data []byte) string {
	_, utf8BOM := textfmt.CutBOM(data)
	if utf8BOM || bytes.HasPrefix(data, []byte{0xff, 0xfe}) || bytes.HasPrefix(data, []byte{0xfe, 0xff}) {
		m.note(Saved, "it starts with a byte order mark")
	}
	if first, _, _ := bytes.Cut(data, []byte("\n")); bytes.Contains(first, []byte("\r")) {
		m.note(Saved, "its lines end in CRLF")
	}
	data = textfmt.Decode(data)
	if !utf8.Valid(data) {
		m.note(Fault, "it is not UTF-8")
		return strings.ToValidUTF8(string(data), "\ufffd")
	}
	return string(data)
}

// A field is one key at the top, and its lines.
type field struct {
	key, raw string
	// value is nil if the lines are not YAML.
	value *yaml.Node
}

func (m *Matter) read(text string) {
	fields := split(text)
	whole, err := mapping(text)
	if err == nil {
		byKey := map[string]string{}
		for _, f := range fields {
			byKey[f.key] = f.raw
		}
		fields = nil
		for i := 0; i < len(whole); i += 2 {
			key := whole[i].Value
			if whole[i].Kind == yaml.AliasNode {
				key = "*" + key
			}
			fields = append(fields, field{key, byKey[key], whole[i+1]})
		}
	} else {
		m.readEach(fields, err)
	}
	usual := func(key string) string { return strings.ReplaceAll(strings.ToLower(key), "_", "-") }
	times, last := map[string]int{}, map[string]int{}
	for i, f := range fields {
		times[usual(f.key)]++
		last[usual(f.key)] = i
	}
	for i, f := range fields {
		key := usual(f.key)
		if i != last[key] {
			continue
		}
		if f.value != nil && f.value.Kind == yaml.AliasNode {
			f.value = f.value.Alias
		}
		switch known := m.take(key, f, err != nil || times[key] > 1 || key != f.key); {
		case !known:
			m.note(Strict, "the specification has no key %.80q; it can go under metadata", f.key)
		case times[key] > 1:
			m.note(Fault, "%s is given twice", key)
		case key != f.key:
			m.note(Fault, "the key %q should be written %s", f.key, key)
		}
	}
}

// readEach parses each key by itself, so that one slip does not lose the rest.
func (m *Matter) readEach(fields []field, cause error) {
	const most = 200
	blamed := false
	for i, f := range fields[:min(len(fields), most)] {
		if pair, err := mapping("key: " + f.raw); err == nil && len(pair) == 2 {
			fields[i].value = pair[1]
			continue
		}
		blamed = true
		m.note(Fault, "the value of %.80s is not valid YAML; if it holds a colon, put it in quotes", f.key)
	}
	if !blamed {
		m.note(Fault, "the front matter is not valid YAML: %.200v", cause)
	}
}

// mapping returns keys and values in turn. It expands no alias.
func mapping(text string) ([]*yaml.Node, error) {
	var document yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	if err := decoder.Decode(&document); err != nil {
		return nil, err
	}
	if !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF) {
		return nil, errors.New("it goes on after the end of a document")
	}
	if len(document.Content) != 1 || document.Content[0].Kind != yaml.MappingNode {
		return nil, errors.New("it is not a list of keys and values")
	}
	return document.Content[0].Content, nil
}

// split cuts the text at each line that starts with a key.
func split(text string) (fields []field) {
	at, start := 0, 0
	for line := range strings.Lines(text) {
		key, rest, found := strings.Cut(line, ":")
		key = strings.Trim(strings.TrimRight(key, " "), `"'`)
		if found && isKey(key) && !strings.HasPrefix(rest, "//") { // not a URL
			fields, start = append(fields, field{key: key}), at+len(line)-len(rest)
		}
		at += len(line)
		if len(fields) > 0 {
			fields[len(fields)-1].raw = text[start:at]
		}
	}
	return fields
}

// isKey is false of prose, a comment and an item of a list.
func isKey(text string) bool {
	return text != "" && !strings.ContainsAny(text, " \t") && !strings.ContainsAny(text[:1], "#-")
}
