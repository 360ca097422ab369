package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// A value is a piece of TOML and where it came from.
type value struct {
	kind   unstable.Kind
	text   string    // of a string, number or boolean
	items  []value   // of an array
	fields []setting // of a table in an array
	origin string
}

// A setting is a value under its dotted key, in lower case.
type setting struct {
	key string
	value
}

// maxDepth is deeper than any policy needs.
const maxDepth = 8

type document struct {
	name     string
	parser   unstable.Parser
	newlines []int
	tooDeep  string
}

// parse flattens a TOML file into settings. A table's header is one too.
func parse(name string, data []byte) ([]setting, error) {
	data = textfmt.Decode(data)
	d := &document{name: name}
	for i, c := range data {
		if c == '\n' {
			d.newlines = append(d.newlines, i)
		}
	}
	var settings []setting
	table, inArray := "", false
	for d.parser.Reset(data); d.parser.NextExpression(); {
		node := d.parser.Expression()
		key, origin := d.key(node)
		switch {
		case node.Kind == unstable.Table:
			table, inArray = key+".", false
			settings = append(settings, setting{key, value{kind: unstable.Table, origin: origin}})
		case node.Kind == unstable.ArrayTable:
			inArray = true
			item := value{kind: unstable.InlineTable, origin: origin}
			settings = append(settings, setting{key, value{kind: unstable.ArrayTable, origin: origin, items: []value{item}}})
		case inArray:
			item := &settings[len(settings)-1].items[0]
			item.fields = append(item.fields, setting{key, d.value(node.Value(), origin, 0)})
		default:
			settings = append(settings, flatten(setting{table + key, d.value(node.Value(), origin, 0)})...)
		}
		if d.tooDeep != "" {
			return nil, invalid(d.tooDeep, "a policy needs no more than a list of tables",
				"keys or values nest deeper than %d", maxDepth)
		}
	}
	// The decoder finds what the parser lets by, and says it better.
	if err := toml.Unmarshal(data, new(map[string]any)); err != nil {
		origin := name
		if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := syntax.Position()
			origin = fmt.Sprintf("%s:%d", name, line)
		}
		return nil, invalid(origin, `write TOML: key = "text" with straight quotes, or key = ["a", "b"], each key once`,
			"%s", strings.TrimPrefix(err.Error(), "toml: "))
	}
	return settings, nil
}

func flatten(s setting) []setting {
	if s.kind != unstable.InlineTable {
		return []setting{s}
	}
	flat := []setting{{s.key, value{kind: unstable.Table, origin: s.origin}}}
	for _, field := range s.fields {
		flat = append(flat, flatten(setting{s.key + "." + field.key, field.value})...)
	}
	return flat
}

func (d *document) origin(node *unstable.Node) string {
	line, _ := slices.BinarySearch(d.newlines, int(node.Raw.Offset))
	return fmt.Sprintf("%s:%d", d.name, line+1)
}

func (d *document) key(node *unstable.Node) (key, origin string) {
	var parts []string
	for it := node.Key(); it.Next() && len(parts) <= maxDepth; {
		parts, origin = append(parts, string(it.Node().Data)), d.origin(it.Node())
	}
	if len(parts) > maxDepth {
		d.tooDeep = origin
	}
	return strings.ReplaceAll(strings.ToLower(strings.Join(parts, ".")), "-", "_"), origin
}

func (d *document) value(node *unstable.Node, origin string, depth int) value {
	if node.Kind == unstable.String && depth > 0 {
		origin = d.origin(node)
	}
	v := value{kind: node.Kind, text: string(node.Data), origin: origin}
	if depth > maxDepth {
		d.tooDeep = origin
		return v
	}
	for it := node.Children(); it.Next(); {
		if child := it.Node(); child.Kind == unstable.KeyValue {
			key, origin := d.key(child)
			v.fields = append(v.fields, setting{key, d.value(child.Value(), origin, depth+1)})
		} else {
			v.items = append(v.items, d.value(child, origin, depth+1))
		}
	}
	return v
}
