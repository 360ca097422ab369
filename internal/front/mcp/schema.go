package mcp

import (
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/cordon-run/cordon"
)

func schemaOf[T any]() *jsonschema.Schema {
	schema, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[listOrObject](): {
			AnyOf: []*jsonschema.Schema{{Type: "array", Items: &jsonschema.Schema{Type: "string"}}, {Type: "object"}},
		},
	}})
	if err != nil {
		panic(err) // the types are fixed, so any start of the server shows this
	}
	return schema
}

func walk(schema *jsonschema.Schema, visit func(*jsonschema.Schema)) {
	if schema == nil {
		return
	}
	visit(schema)
	walk(schema.Items, visit)
	for _, property := range schema.Properties {
		walk(property, visit)
	}
}

// inputSchema has no list of types, for which some models' APIs refuse the whole conversation.
func inputSchema[T any]() *jsonschema.Schema {
	schema := schemaOf[T]()
	walk(schema, func(s *jsonschema.Schema) {
		if len(s.Types) > 0 {
			s.Type, s.Types = s.Types[len(s.Types)-1], nil
		}
	})
	if schema.Properties == nil {
		schema.Properties = map[string]*jsonschema.Schema{}
	}
	return schema
}

// outputSchema requires nothing at the top, since clients hold a refusal to it too.
// It is open at every depth, as results gain fields.
func outputSchema[T any]() *jsonschema.Schema {
	schema := schemaOf[T]()
	schema.Required = nil
	schema.Properties["next"] = &jsonschema.Schema{Type: "string", Description: "What to do next"}
	schema.Properties["error"] = schemaOf[cordon.Refusal]()
	schema.Properties["failure"] = schemaOf[cordon.Failure]()
	schema.Properties["request_id"] = &jsonschema.Schema{
		Type:        "string",
		Description: "With error, the request that waits for a person",
	}
	walk(schema, func(s *jsonschema.Schema) {
		if s.Properties != nil {
			s.AdditionalProperties = nil
		}
	})
	return schema
}
