package frontmatter

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// take sets the field for a key, and reports whether there is one.
func (m *Matter) take(key string, f field, doubtful bool) bool {
	switch key {
	case "name":
		m.Name = m.text(key, f)
	case "description":
		m.Description = m.text(key, f)
	case "license":
		m.License = m.text(key, f)
	case "compatibility":
		m.Compatibility = m.text(key, f)
	case "metadata":
		m.Metadata = m.metadata(f.value)
	case "allowed-tools":
		// It is the one key that permits something, so nothing is guessed.
		if doubtful {
			m.note(Fault, "allowed-tools is not certain, so no tool is allowed")
		} else {
			m.AllowedTools = m.tools(f.value)
		}
	default:
		return false
	}
	return true
}

func isText(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!str" }

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

// text falls back on the value as it was typed.
func (m *Matter) text(key string, f field) string {
	switch {
	case f.value == nil:
	case isNull(f.value):
		return ""
	case f.value.Kind == yaml.ScalarNode:
		return strings.TrimSpace(strings.ToValidUTF8(f.value.Value, "\ufffd"))
	case key == "name" || key == "description":
		m.note(Fault, "%s is not text; put it in quotes", key)
	default:
		m.note(Strict, "%s is not text", key)
	}
	var words []string
	for line := range strings.Lines(f.raw) {
		if !strings.HasPrefix(line, "#") {
			words = append(words, strings.Fields(line)...)
		}
	}
	if len(words) > 0 && strings.Trim(words[0], "|>+-") == "" {
		words = words[1:]
	}
	return unquote(strings.Join(words, " "))
}

func unquote(text string) string {
	last := len(text) - 1
	if last < 1 || text[0] != text[last] {
		return text
	}
	if text[0] == '"' || text[0] == '\'' {
		return text[1:last]
	}
	return text
}

// metadata keeps a date or a number as it was typed, and a map or a list as one line of YAML.
func (m *Matter) metadata(node *yaml.Node) map[string]string {
	if node == nil || isNull(node) {
		return nil
	}
	if node.Kind != yaml.MappingNode {
		m.note(Strict, "metadata is not a map")
		return nil
	}
	values := map[string]string{}
	for i := 0; i < len(node.Content); i += 2 {
		key, value := node.Content[i].Value, node.Content[i+1]
		if !isText(value) {
			m.note(Strict, "the value of %.80q under metadata is not text; put it in quotes", key)
		}
		values[key] = string(flow(nil, value))
	}
	return values
}

func flow(out []byte, node *yaml.Node) []byte {
	switch node.Kind {
	case yaml.AliasNode:
		return append(append(out, '*'), node.Value...)
	case yaml.MappingNode, yaml.SequenceNode:
		brackets := "[]"
		if node.Kind == yaml.MappingNode {
			brackets = "{}"
		}
		out = append(out, brackets[0])
		for i, item := range node.Content {
			if node.Kind == yaml.MappingNode && i%2 == 1 {
				out = append(out, ": "...)
			} else if i > 0 {
				out = append(out, ", "...)
			}
			out = flow(out, item)
		}
		return append(out, brackets[1])
	default:
		return append(out, node.Value...)
	}
}

// tools takes names between spaces or commas, or a list of them.
func (m *Matter) tools(node *yaml.Node) (tools []string) {
	items := node.Content
	switch {
	case isNull(node):
		return nil
	case node.Kind == yaml.SequenceNode:
		m.note(Strict, "allowed-tools is a list, and should be text with spaces between the tools")
	default:
		items = []*yaml.Node{node}
	}
	for _, item := range items {
		names, commas, whole := splitTools(item.Value)
		if !isText(item) || !whole {
			m.note(Fault, "allowed-tools cannot be read, so no tool is allowed")
			return nil
		}
		tools = append(tools, names...)
		if commas {
			m.note(Strict, "allowed-tools should have spaces between the tools, and no commas")
		}
	}
	return tools
}

// splitTools leaves what is in brackets with its tool: Bash (git:*) is not all of Bash.
func splitTools(text string) (tools []string, commas, whole bool) {
	depth, stray := 0, false
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool {
		switch r {
		case '(':
			depth++
		case ')':
			depth--
			stray = stray || depth < 0
		}
		commas = commas || r == ',' && depth == 0
		return depth == 0 && (r == ',' || unicode.IsSpace(r))
	}) {
		if word[0] == '(' {
			return nil, false, false
		}
		tools = append(tools, word)
	}
	return tools, commas, depth == 0 && !stray
}

func (m *Matter) checkLengths() {
	for _, f := range []struct {
		key, value string
		most       int
	}{{"name", m.Name, 64}, {"description", m.Description, 1024}, {"compatibility", m.Compatibility, 500}} {
		if length := utf8.RuneCountInString(f.value); length > f.most {
			m.note(Strict, "%s has %d characters, and may have %d", f.key, length, f.most)
		} else if length == 0 && f.key != "compatibility" {
			m.note(Fault, "it has no %s", f.key)
		}
	}
	inName := func(r rune) bool {
		alphanumeric := unicode.IsLetter(r) || unicode.IsDigit(r)
		return r == '-' || alphanumeric && unicode.ToLower(r) == r
	}
	if strings.TrimFunc(m.Name, inName) != "" || m.Name != "" && strings.Contains("-"+m.Name+"-", "--") {
		m.note(Strict, "the name %.80q is not lower-case letters and digits with single hyphens between them", m.Name)
	}
}
