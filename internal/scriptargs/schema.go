package scriptargs

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// MaxSchema is the size of the largest schema.
const MaxSchema = 64 << 10

// A Schema is a JSON Schema that refers to nothing but itself.
type Schema struct{ resolved *jsonschema.Resolved }

// ParseSchema reads draft 2020-12 or draft 7.
func ParseSchema(text string) (_ *Schema, err error) {
	defer func() {
		if failure := recover(); failure != nil { // the library asserts what a schema can break
			err = fmt.Errorf("it is malformed: %v", failure)
		}
	}()
	if len(text) > MaxSchema {
		return nil, errors.New("it is larger than 64 KiB")
	}
	if start := strings.TrimSpace(text); !strings.HasPrefix(start, "{") {
		return nil, errors.New("it is not a JSON object")
	}
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return nil, err
	}
	// The library's work grows with the square of the depth.
	if strings.Count(text, "{") > 2000 {
		return nil, errors.New("it has more than 2,000 objects")
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(text), &schema); err != nil {
		return nil, err
	}
	switch version := schema.Schema; {
	case strings.Contains(version, "draft-07"):
		schema.Schema = "http://json-schema.org/draft-07/schema#"
	case version == "" || strings.Contains(version, "2020-12"):
		schema.Schema = ""
	default:
		return nil, fmt.Errorf("it is of version %.80q, and not of draft 2020-12 or draft 7", version)
	}
	// As the library has read it, which is in any letter case.
	var document any
	read, err := json.Marshal(&schema)
	if err := errors.Join(err, json.Unmarshal(read, &document)); err != nil {
		return nil, err
	}
	if err := checkReferences(document, document, true); err != nil {
		return nil, err
	}
	resolved, err := schema.Resolve(nil)
	return &Schema{resolved}, err
}

// Validate says where JSON does not match.
func (s *Schema) Validate(text string) (err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("the schema is malformed: %v", failure)
		}
	}()
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return err
	}
	if err := s.resolved.Validate(value); err != nil {
		return errors.New(strings.NewReplacer("validating root: ", "", "validating /properties/", "", "validating ", "").Replace(err.Error()))
	}
	return nil
}

// checkReferences refuses a schema that would send the library round in a circle, which ends the process.
func checkReferences(root, node any, top bool) error {
	var below []any
	switch node := node.(type) {
	case []any:
		below = node
	case map[string]any:
		_, rebases := node["$id"].(string)
		if _, dynamic := node["$dynamicRef"].(string); dynamic || rebases && !top {
			return errors.New("it has a $dynamicRef, or an $id below the top")
		}
		room := 1000
		if err := applied(root, node, &room); err != nil {
			return err
		}
		below = slices.Collect(maps.Values(node))
	}
	for _, child := range below {
		if err := checkReferences(root, child, false); err != nil {
			return err
		}
	}
	return nil
}

// applied counts the schemas that node applies to the very value that it is applied to.
func applied(root, node any, room *int) error {
	schema, _ := node.(map[string]any)
	if *room--; *room < 0 {
		return errors.New("its references go round in a circle, or apply over 1,000 schemas to one value")
	}
	var next []any
	if ref, ok := schema["$ref"].(string); ok {
		target, found := pointedAt(root, ref)
		if !found {
			return fmt.Errorf("the $ref %.80q is not a pointer into the schema, such as #/$defs/name", ref)
		}
		next = append(next, target)
	}
	for keyword, value := range schema {
		switch list, _ := value.([]any); keyword {
		case "allOf", "anyOf", "oneOf":
			next = append(next, list...)
		case "not", "if", "then", "else":
			next = append(next, value)
		case "dependentSchemas", "dependencies":
			byName, _ := value.(map[string]any)
			next = slices.AppendSeq(next, maps.Values(byName))
		}
	}
	for _, other := range next {
		if err := applied(root, other, room); err != nil {
			return err
		}
	}
	return nil
}

func pointedAt(node any, ref string) (_ any, found bool) {
	ref, err := url.PathUnescape(ref)
	steps := strings.Split(ref, "/")
	if err != nil || steps[0] != "#" {
		return nil, false
	}
	for _, step := range steps[1:] {
		object, _ := node.(map[string]any)
		list, _ := node.([]any)
		if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(list) {
			node = list[i]
		} else if node, found = object[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]; !found {
			return nil, false
		}
	}
	return node, true
}
