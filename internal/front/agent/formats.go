package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// This file has the formats that a [document] holds as JSON: TOML and .env.

func fromTOML(data []byte) ([]byte, error) {
	table := map[string]any{}
	err := toml.Unmarshal(data, &table)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		return nil, fmt.Errorf("it is not TOML at line %d", line)
	}
	if err != nil {
		return nil, err
	}
	// A float must not come back as an integer.
	return json.Marshal(mapLeaves(table, func(leaf any) any {
		if number, ok := leaf.(float64); ok {
			return json.Number(strconv.FormatFloat(number, 'e', -1, 64))
		}
		return leaf
	}))
}

func fromEnv(text string) map[string]string {
	variables := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, assigns := strings.Cut(strings.TrimPrefix(strings.TrimSpace(line), "export "), "=")
		if !assigns || strings.HasPrefix(name, "#") {
			continue
		}
		value = strings.TrimSpace(value)
		if strings.HasPrefix(value, `"`) || strings.HasPrefix(value, "'") {
			value, _, _ = strings.Cut(value[1:], value[:1])
		} else {
			value, _, _ = strings.Cut(value, " #")
		}
		variables[strings.TrimSpace(name)] = value
	}
	return variables
}

func quoteEnv(value string) string {
	if strings.Contains(value, `"`) {
		return "'" + value + "'"
	}
	return `"` + value + `"`
}

func tomlNumber(leaf any) any {
	number, ok := leaf.(json.Number)
	if !ok {
		return leaf
	}
	if whole, err := number.Int64(); err == nil {
		return whole
	}
	fraction, _ := number.Float64()
	return fraction
}

// editedTOML returns the file's own text with the changes made to its top-level keys, so that comments stay.
func (d *document) editedTOML() ([]byte, error) {
	before, err := parseDocument(".toml", d.source)
	if err != nil {
		return nil, err
	}
	text := string(d.source)
	for _, changed := range changesBetween(before, d) {
		text = withTOMLKey(text, changed.key[0], changed.is)
	}
	after, err := parseDocument(".toml", []byte(text))
	if err != nil || !reflect.DeepEqual(after.value(nil), d.value(nil)) {
		return nil, errors.New("its layout is too unusual to edit")
	}
	return []byte(text), nil
}

// withTOMLKey replaces, adds or, for nil, removes the line of a top-level key.
func withTOMLKey(text, key string, value any) string {
	body := strings.TrimPrefix(text, byteOrderMark)
	mark := text[:len(text)-len(body)]
	var assignment []byte
	if value != nil {
		encoded, _ := json.Marshal(value) // TOML reads JSON's strings, numbers and booleans
		assignment = fmt.Appendf(nil, "%s = %s\n", key, encoded)
	}
	if strings.Contains(body, "\r\n") {
		assignment = bytes.ReplaceAll(assignment, []byte("\n"), []byte("\r\n"))
	}
	lines := slices.Collect(strings.Lines(body))
	for i, line := range lines {
		name, _, _ := strings.Cut(line, "=")
		name = strings.TrimSpace(name)
		if strings.HasPrefix(name, "[") {
			break
		}
		if name != key {
			continue
		}
		var parsed struct{}
		if comment := strings.Index(line, " #"); comment >= 0 && toml.Unmarshal([]byte(line[:comment]), &parsed) == nil {
			assignment = append(bytes.TrimSpace(assignment), line[comment:]...)
		}
		lines[i] = string(assignment)
		return mark + strings.Join(lines, "")
	}
	return mark + string(assignment) + body
}
