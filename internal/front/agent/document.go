package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

const byteOrderMark = "\uFEFF"

type format int

const (
	jsonFormat format = iota
	tomlFormat
	envFormat
)

func formatOf(name string) format {
	switch path.Ext(name) {
	case ".toml":
		return tomlFormat
	case ".env":
		return envFormat
	}
	return jsonFormat
}

// A keyPath leads from the top of a document to a value. In a pattern, a key that ends in * matches any ending.
type keyPath []string

func parseKey(text string) keyPath { return strings.Split(text, ".") }

func (k keyPath) String() string { return strings.Join(k, ".") }

// within reports whether one of the patterns names the value, or one that it is part of.
func (k keyPath) within(patterns []string) bool {
	return slices.ContainsFunc(patterns, func(text string) bool {
		pattern := parseKey(text)
		return len(k) >= len(pattern) && k.overlaps(pattern)
	})
}

// overlaps reports whether the pattern names the value, a part of it, or one that it is part of.
func (k keyPath) overlaps(pattern keyPath) bool {
	depth := min(len(k), len(pattern))
	return slices.EqualFunc(pattern[:depth], k[:depth], func(wanted, key string) bool {
		start, open := strings.CutSuffix(wanted, "*")
		return key == wanted || open && strings.HasPrefix(key, start)
	})
}

// A document is a settings file as a tree. JSON keeps its layout and the order of its keys, on which rules can depend.
type document struct {
	format format
	root   hujson.Value
	// source is the text that it was read from.
	source []byte
}

// parseDocument takes a blank file for an empty object.
func parseDocument(name string, data []byte) (_ *document, err error) {
	d := &document{format: formatOf(name), source: data}
	data = bytes.Clone(textfmt.Decode(data))
	switch {
	case len(bytes.TrimSpace(data)) == 0:
		data = []byte("{}\n")
	case d.format == tomlFormat:
		data, err = fromTOML(data)
	case d.format == envFormat:
		data, err = json.Marshal(fromEnv(string(data)))
	}
	if err != nil {
		return nil, err
	}
	d.root, err = hujson.Parse(data)
	if err != nil {
		// The rest of its message may quote a secret.
		where, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ":")
		return nil, fmt.Errorf("it is not JSON at %s", where)
	}
	if d.root.Value.Kind() != '{' {
		return nil, errors.New("it is not a JSON object")
	}
	return d, nil
}

// mapLeaves returns a copy of a decoded value in which change has replaced all but objects and arrays.
func mapLeaves(value any, change func(any) any) any {
	switch value := value.(type) {
	case map[string]any:
		changed := map[string]any{}
		for key, inner := range value {
			changed[key] = mapLeaves(inner, change)
		}
		return changed
	case []any:
		changed := []any{}
		for _, inner := range value {
			changed = append(changed, mapLeaves(inner, change))
		}
		return changed
	}
	return change(value)
}

func (d *document) bytes() ([]byte, error) {
	switch d.format {
	case tomlFormat:
		return toml.Marshal(mapLeaves(d.value(nil), tomlNumber))
	case envFormat:
		var text []byte
		for _, name := range d.keys(nil) {
			text = fmt.Appendf(text, "%s=%s\n", name, quoteEnv(d.text(keyPath{name})))
		}
		return text, nil
	}
	return d.root.Pack(), nil
}

// editedJSON has the file's own line endings and byte order mark.
func (d *document) editedJSON() ([]byte, error) {
	data := d.root.Pack()
	if bytes.Contains(d.source, []byte("\r\n")) {
		data = bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
	}
	if bytes.HasPrefix(d.source, []byte(byteOrderMark)) {
		data = append([]byte(byteOrderMark), data...)
	}
	return data, nil
}

func (d *document) clone() *document {
	return &document{format: d.format, root: d.root.Clone(), source: d.source}
}

func nameOf(member hujson.ObjectMember) string { return member.Name.Value.(hujson.Literal).String() }

// child returns the last of that name, as parsers do, or nil.
func child(parent *hujson.Value, key string) *hujson.Value {
	object, ok := parent.Value.(*hujson.Object)
	if !ok {
		return nil
	}
	for i := range slices.Backward(object.Members) {
		if nameOf(object.Members[i]) == key {
			return &object.Members[i].Value
		}
	}
	return nil
}

func (d *document) find(key keyPath) *hujson.Value {
	at := &d.root
	for i := 0; i < len(key) && at != nil; i++ {
		at = child(at, key[i])
	}
	return at
}

// value returns the decoded value, or nil. Numbers keep their digits.
func (d *document) value(key keyPath) (value any) {
	at := d.find(key)
	if at == nil {
		return nil
	}
	plain := at.Clone()
	plain.Standardize()
	decoder := json.NewDecoder(bytes.NewReader(plain.Pack()))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it has been parsed
	return value
}

// text is "" for anything but a string.
func (d *document) text(key keyPath) string {
	text, _ := d.value(key).(string)
	return text
}

func (d *document) keys(key keyPath) []string {
	object, _ := d.value(key).(map[string]any)
	return slices.Sorted(maps.Keys(object))
}

// set makes the objects on the way. A nil value removes the key.
func (d *document) set(key keyPath, value any) {
	if value == nil {
		d.remove(key)
		return
	}
	at := &d.root
	for _, name := range key {
		if at.Value.Kind() != '{' {
			at.Value = &hujson.Object{}
		}
		if child(at, name) == nil {
			appendMember(at.Value.(*hujson.Object), name)
		}
		at = child(at, name)
	}
	encoded, _ := json.Marshal(value) // it is plain data
	parsed, _ := hujson.Parse(encoded)
	at.Value = parsed.Value
}

// appendMember indents it as the last one is.
func appendMember(object *hujson.Object, name string) {
	member := hujson.ObjectMember{
		Name:  hujson.Value{Value: hujson.String(name)},
		Value: hujson.Value{Value: &hujson.Object{}},
	}
	if count := len(object.Members); count > 0 {
		before := object.Members[count-1].Name.BeforeExtra
		indent := before[max(bytes.LastIndexByte(before, '\n'), 0):]
		if len(bytes.TrimSpace(indent)) == 0 {
			member.Name.BeforeExtra, member.Value.BeforeExtra = bytes.Clone(indent), []byte(" ")
		}
	}
	object.Members = append(object.Members, member)
}

func (d *document) remove(key keyPath) {
	parent := d.find(key[:len(key)-1])
	if parent == nil || parent.Value.Kind() != '{' {
		return
	}
	object := parent.Value.(*hujson.Object)
	object.Members = slices.DeleteFunc(object.Members, func(m hujson.ObjectMember) bool {
		return nameOf(m) == key[len(key)-1]
	})
	if count := len(object.Members); count > 0 {
		object.Members[count-1].Value.AfterExtra = nil // or it is followed by a comma
	}
}

// add merges in a table: its arrays are appended, and its other values replace the document's.
func (d *document) add(key keyPath, more any) {
	switch more := more.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(more)) {
			d.add(append(slices.Clip(key), name), more[name])
		}
	case []any:
		items, _ := d.value(key).([]any)
		d.set(key, append(items, more...))
	default:
		d.set(key, more)
	}
}

// replaceStrings also drops the comments. An array's items have the array's key.
func (d *document) replaceStrings(replace func(key keyPath, text string) string) {
	d.root.Standardize()
	replaceStrings(&d.root, nil, replace)
}

func replaceStrings(at *hujson.Value, key keyPath, replace func(keyPath, string) string) {
	switch value := at.Value.(type) {
	case *hujson.Object:
		for i := range value.Members {
			replaceStrings(&value.Members[i].Value, append(slices.Clip(key), nameOf(value.Members[i])), replace)
		}
	case *hujson.Array:
		for i := range value.Elements {
			replaceStrings(&value.Elements[i], key, replace)
		}
	case hujson.Literal:
		if value.Kind() != '"' {
			return
		}
		if replaced := replace(key, value.String()); replaced != value.String() {
			at.Value = hujson.String(replaced)
		}
	}
}
