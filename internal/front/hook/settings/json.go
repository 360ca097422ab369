package settings

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// A document is JSON with comments. It is changed by splicing its text, so that
// every other byte stays.
type document string

func (d document) parse() (*hujson.Value, error) {
	text := string(d)
	if rest, marked := textfmt.CutBOM(text); marked {
		text = strings.Repeat(" ", len(textfmt.BOM)) + rest // as long, so that offsets hold
	}
	// The parser wants a last comment to end its line.
	root, err := hujson.Parse([]byte(text + "\n"))
	if err != nil {
		return nil, fmt.Errorf("it is not JSON: %s", strings.TrimPrefix(err.Error(), "hujson: "))
	}
	if root.Value.Kind() != '{' {
		return nil, fmt.Errorf("it holds %.20s and not an object", hujson.Value{Value: root.Value})
	}
	return &root, nil
}

// An entry is a member of an object or an element of an array.
type entry struct {
	key   string
	first *hujson.Value // the member's name, or the element
	value *hujson.Value
}

func entries(v *hujson.Value) (all []entry) {
	switch container := v.Value.(type) {
	case *hujson.Object:
		for i := range container.Members {
			m := &container.Members[i]
			all = append(all, entry{literal(&m.Name), &m.Name, &m.Value})
		}
	case *hujson.Array:
		for i := range container.Elements {
			all = append(all, entry{"", &container.Elements[i], &container.Elements[i]})
		}
	}
	return all
}

// member takes the last of a repeated key, as the agents do.
func member(v *hujson.Value, key string) *hujson.Value {
	for _, e := range slices.Backward(entries(v)) {
		if e.key == key {
			return e.value
		}
	}
	return nil
}

// below follows keys down from v, and is nil where one is missing.
func below(v *hujson.Value, keys ...string) *hujson.Value {
	for i := 0; i < len(keys) && v != nil; i++ {
		v = member(v, keys[i])
	}
	return v
}

// spelled is a value's own text.
func spelled(v *hujson.Value) string {
	if v == nil {
		return ""
	}
	return hujson.Value{Value: v.Value}.String()
}

func literal(v *hujson.Value) string {
	if v != nil && v.Value.Kind() == '"' {
		return v.Value.(hujson.Literal).String()
	}
	return ""
}

// add appends an item to the array at path, making what is missing of the way there.
func (d document) add(path []string, item any) (document, error) {
	v, err := d.parse()
	if err != nil {
		return d, err
	}
	root := v
	for i, key := range path {
		next := member(v, key)
		if next == nil {
			item = []any{item}
			for _, inner := range slices.Backward(path[i+1:]) {
				item = map[string]any{inner: item}
			}
			return d.insert(root, v, `"`+key+`": `, item), nil
		}
		kind, name := hujson.Kind('{'), "an object"
		if i == len(path)-1 {
			kind, name = '[', "a list"
		}
		v = next
		if v.Value.Kind() != kind {
			return d, fmt.Errorf("line %d: %s is not %s",
				strings.Count(string(d[:v.StartOffset]), "\n")+1, strings.Join(path[:i+1], "."), name)
		}
	}
	return d.insert(root, v, "", item), nil
}

// set gives a key of the top object a value, which is JSON already.
func (d document) set(key, value string) (document, error) {
	root, err := d.parse()
	if err != nil {
		return d, err
	}
	old := member(root, key)
	if old == nil {
		return d.insert(root, root, `"`+key+`": `, json.RawMessage(value)), nil
	}
	return d[:old.StartOffset] + document(value) + d[old.EndOffset:], nil
}

// insert puts an entry last in a container, laid out as the file is.
func (d document) insert(root, container *hujson.Value, label string, item any) document {
	step := "  "
	if top := entries(root); len(top) > 0 {
		step = cmp.Or(d.indentAt(top[0].first.StartOffset), step)
	}
	outer, all := d.indentAt(container.StartOffset), entries(container)
	indent, closing := outer+step, container.EndOffset-1
	// After any comments, and before the space that leads to the bracket.
	at := len(strings.TrimRight(string(d[:closing]), " \t\r\n"))
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent(indent, step)
	_ = encoder.Encode(item) // it is plain data
	text := "\n" + indent + label + strings.TrimSpace(out.String())
	if len(all) == 0 && at == closing {
		text += "\n" + outer
	}
	added := document(strings.ReplaceAll(text, "\n", d.newline()))
	if len(all) == 0 {
		return d[:at] + added + d[at:]
	}
	last := all[len(all)-1].value
	if last.AfterExtra != nil { // the file has trailing commas
		return d[:at] + added + "," + d[at:]
	}
	return d[:last.EndOffset] + "," + d[last.EndOffset:at] + added + d[at:]
}

func (d document) newline() string {
	if strings.Contains(string(d), "\r\n") {
		return "\r\n"
	}
	return "\n"
}

func (d document) indentAt(offset int) string {
	line := string(d[strings.LastIndexByte(string(d[:offset]), '\n')+1 : offset])
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// cut takes a value out of its container. Comments around it are kept.
func (d document) cut(container, value *hujson.Value) document {
	all := entries(container)
	i := slices.IndexFunc(all, func(e entry) bool { return e.value == value })
	start, end := all[i].first.StartOffset, value.EndOffset
	lead := string(all[i].first.BeforeExtra)
	rest := d[end:]
	comma := i < len(all)-1 || value.AfterExtra != nil
	if comma {
		rest = document(value.AfterExtra) + rest[len(value.AfterExtra)+1:]
	}
	// A comment before it must not swallow what follows.
	if !strings.Contains(lead, "//") || strings.IndexAny(strings.TrimLeft(string(rest), " \t"), "\r\n") == 0 {
		start -= len(lead) - len(strings.TrimRight(lead, " \t\r\n"))
	}
	if comma || i == 0 {
		return d[:start] + rest
	}
	before := all[i-1].value
	at := before.EndOffset + len(before.AfterExtra)
	return d[:at] + d[at+1:start] + rest
}
