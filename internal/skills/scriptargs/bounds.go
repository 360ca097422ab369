package scriptargs

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// The schema library follows references without end and has no limit on its
// work, and a skill's author writes the schema.

// maxWork is how many schemas may be applied to the values of one call.
const maxWork = 500_000

// under returns the schemas under keywords that each have one, or a list of them.
func under(schema map[string]any, keywords ...string) (found []any) {
	for _, keyword := range keywords {
		if list, isList := schema[keyword].([]any); isList {
			found = append(found, list...)
		} else if one, has := schema[keyword]; has {
			found = append(found, one)
		}
	}
	return found
}

// named returns the schemas under keywords that each have one for every name.
func named(schema map[string]any, keywords ...string) (found []any) {
	for _, keyword := range keywords {
		byName, _ := schema[keyword].(map[string]any)
		found = slices.AppendSeq(found, maps.Values(byName))
	}
	return found
}

// inPlace returns the schemas below one that apply to the same value as it does.
func inPlace(schema map[string]any) []any {
	return append(under(schema, "allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
		named(schema, "dependentSchemas", "dependencies")...)
}

var (
	forItems   = []string{"items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"}
	forMembers = []string{"additionalProperties", "unevaluatedProperties", "propertyNames"}
)

// checkSchemas refuses what the library would pass over, or go round in a circle on.
func checkSchemas(root, node any, draft7, top bool) error {
	schema, _ := node.(map[string]any)
	if schema["$dynamicRef"] != nil || schema["$id"] != nil && !top {
		return errors.New("it has a $dynamicRef, or an $id below the top")
	}
	if _, isList := schema["items"].([]any); isList && !draft7 {
		return errors.New("in draft 2020-12 a list of items is written as prefixItems")
	}
	for _, name := range under(schema, "type") {
		if !slices.Contains([]any{"null", "boolean", "object", "array", "number", "integer", "string"}, name) {
			return fmt.Errorf("%.40q is not a type", name)
		}
	}
	room := 1000
	if err := checkReferences(root, node, &room); err != nil {
		return err
	}
	for _, child := range slices.Concat(inPlace(schema), under(schema, forItems...), under(schema, forMembers...),
		named(schema, "properties", "patternProperties", "$defs", "definitions"), under(schema, "contentSchema")) {
		if err := checkSchemas(root, child, draft7, false); err != nil {
			return err
		}
	}
	return nil
}

func checkReferences(root, node any, room *int) error {
	*room--
	if *room < 0 {
		return errors.New("its references go round in a circle, or apply over 1,000 schemas to one value")
	}
	schema, _ := node.(map[string]any)
	next := inPlace(schema)
	if ref, ok := schema["$ref"].(string); ok {
		target, found := pointedAt(root, ref)
		if !found {
			return fmt.Errorf("the $ref %.80q is not a pointer into the schema, such as #/$defs/name", ref)
		}
		next = append(next, target)
	}
	for _, other := range next {
		if err := checkReferences(root, other, room); err != nil {
			return err
		}
	}
	return nil
}

// affordable takes from room at least the work of checking value against node.
func affordable(root, node, value any, room *int) bool {
	schema, _ := node.(map[string]any)
	text, _ := value.(string)
	*room -= 1 + len(under(schema, "enum"))/32 + len(text)/64
	if *room < 0 || schema == nil {
		return *room >= 0
	}
	all := func(schemas []any, value any) bool {
		return !slices.ContainsFunc(schemas, func(node any) bool { return !affordable(root, node, value, room) })
	}
	same := inPlace(schema)
	if ref, ok := schema["$ref"].(string); ok {
		target, _ := pointedAt(root, ref)
		same = append(same, target)
	}
	items, _ := value.([]any)
	members, _ := value.(map[string]any)
	*room -= (len(items) + len(members)) / 8
	ofItems := under(schema, forItems...)
	ofMembers := append(under(schema, forMembers...), named(schema, "patternProperties")...)
	properties, _ := schema["properties"].(map[string]any)
	for name, member := range members {
		if own, has := properties[name]; !all(ofMembers, member) || has && !all([]any{own}, member) {
			return false
		}
	}
	return all(same, value) && !slices.ContainsFunc(items, func(item any) bool { return !all(ofItems, item) })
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
			continue
		}
		node, found = object[strings.NewReplacer("~1", "/", "~0", "~").Replace(step)]
		if !found {
			return nil, false
		}
	}
	return node, true
}
