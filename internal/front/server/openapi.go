package server

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/front/api"
)

type object = map[string]any

func reference(name string) *jsonschema.Schema {
	return &jsonschema.Schema{Ref: "#/components/schemas/" + name}
}

// embeds reports whether a struct takes its fields from another, for which a reference cannot stand.
func embeds(outer, inner reflect.Type) bool {
	for outer.Kind() == reflect.Pointer || outer.Kind() == reflect.Slice {
		outer = outer.Elem()
	}
	if outer.Kind() != reflect.Struct {
		return false
	}
	for field := range outer.Fields() {
		if field.Anonymous && field.Type == inner {
			return true
		}
		spelledOut := field.Anonymous || field.IsExported() && named[field.Type] == ""
		if spelledOut && embeds(field.Type, inner) {
			return true
		}
	}
	return false
}

// schemaOf spells out t, and refers to the named types in it.
func schemaOf(t reflect.Type) *jsonschema.Schema {
	anything := &jsonschema.Schema{} // or else generators make an object with no fields
	own := map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[json.RawMessage](): {Types: []string{"object", "array", "boolean"}, AdditionalProperties: anything},
		reflect.TypeFor[[]byte]():          {Type: "string", ContentEncoding: "base64"},
		reflect.TypeFor[time.Time]():       {Type: "string", Format: "date-time"},
		reflect.TypeFor[cordon.Policy]():   {Type: "object"}, // no answer has one
	}
	for other, name := range named {
		if other != t && !embeds(t, other) {
			own[other] = reference(name)
		}
	}
	for _, e := range enums {
		own[e.kind] = reference(e.name)
	}
	schema, err := jsonschema.ForType(t, &jsonschema.ForOptions{TypeSchemas: own})
	if err != nil {
		panic(err) // the types are fixed, and a test makes the document
	}
	return withoutNulls(schema)
}

// withoutNulls leaves null only to required fields, as Go leaves the others out when they are nil.
func withoutNulls(schema *jsonschema.Schema) *jsonschema.Schema {
	if schema == nil {
		return nil
	}
	if schema.Ref != "" {
		schema.Type, schema.Types = "", nil
	}
	for name, property := range schema.Properties {
		if !slices.Contains(schema.Required, name) {
			notNull(property)
		}
		withoutNulls(property)
	}
	withoutNulls(schema.Items)
	return schema
}

func notNull(schema *jsonschema.Schema) {
	if len(schema.Types) == 2 && schema.Types[0] == "null" {
		schema.Type, schema.Types = schema.Types[1], nil
	}
}

// answerSchema is open at every depth, as answers gain fields.
func answerSchema(schema *jsonschema.Schema) *jsonschema.Schema {
	if schema == nil {
		return nil
	}
	if schema.Properties != nil {
		schema.AdditionalProperties = nil
	}
	delete(schema.Properties, "policy")
	for _, inner := range append(slices.Collect(maps.Values(schema.Properties)), schema.Items) {
		answerSchema(inner)
	}
	return schema
}

// referTo spells out only a type that has no name.
func referTo(t reflect.Type) *jsonschema.Schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if named[t] != "" {
		return reference(named[t])
	}
	return answerSchema(schemaOf(t))
}

func jsonAnswer(about string, t reflect.Type) object {
	schema := referTo(t)
	return object{"description": about, "content": object{"application/json": object{"schema": schema}}}
}

// OpenAPI returns the document for the routes, made from their handlers' own types.
func (s *Server) OpenAPI() map[string]any {
	paths, schemas := map[string]object{}, s.schemas()
	for _, r := range s.routes {
		method, path, _ := strings.Cut(strings.ReplaceAll(r.pattern, "...}", "}"), " ")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = r.operation(path)
	}
	return object{
		"openapi":          "3.1.0",
		"paths":            paths,
		"x-local-protocol": localProtocol(),
		"security":         []object{{"token": []string{}}},
		"info": object{
			"title":       "Cordon",
			"version":     "1",
			"description": "Runs commands inside a boundary, for the tenant that a token names.",
		},
		"components": object{
			"schemas":         schemas,
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
			"responses":       object{"Error": jsonAnswer("A refusal or a failure", reflect.TypeFor[api.Error]())},
		},
	}
}

func (r route) operation(path string) object {
	operation := object{"operationId": r.name, "summary": r.summary, "responses": r.responses()}
	if r.role == anyone {
		operation["security"] = []object{}
	} else {
		operation["x-role"] = r.role
	}
	var params []object
	for _, match := range regexp.MustCompile(`\{(\w+)}`).FindAllStringSubmatch(path, -1) {
		params = append(params, object{"name": match[1], "in": "path", "required": true, "schema": object{"type": "string"}})
	}
	for _, p := range r.params {
		params = append(params, object{
			"name":        p.name,
			"in":          "query",
			"description": p.about,
			"schema":      object{"type": p.kind},
		})
	}
	if r.runs {
		params = append(params, object{
			"name":        keyHeader,
			"in":          "header",
			"description": "Of the requests with one key in 24 hours, only the first runs",
			"schema":      object{"type": "string", "maxLength": 255},
		})
	}
	if params != nil {
		operation["parameters"] = params
	}
	if r.takes != "" {
		operation["requestBody"] = object{"content": object{r.takes: object{}}}
	} else if r.in != reflect.TypeFor[none]() {
		operation["requestBody"] = object{"content": object{"application/json": object{"schema": reference(bodyName(r))}}}
	}
	return operation
}

func (r route) responses() object {
	status := cmp.Or(r.status, http.StatusOK)
	answer := object{"description": http.StatusText(status)}
	responses := object{"default": object{"$ref": "#/components/responses/Error"}}
	switch {
	case r.runs:
		answer = jsonAnswer("The result, whatever the exit code. With Accept: "+eventStream+": "+eventsAbout,
			reflect.TypeFor[api.Result]())
		answer["content"].(object)[eventStream] = object{"schema": reference("Event")}
		responses["202"] = jsonAnswer("With async, the run that was accepted", reflect.TypeFor[api.AcceptedRun]())
	case r.gives == eventStream:
		answer = object{"description": eventsAbout, "content": object{r.gives: object{"schema": reference("Event")}}}
	case r.gives != "":
		answer["content"] = object{r.gives: object{}}
		responses["206"] = object{"description": "The range that was asked for", "content": answer["content"]}
	case status != http.StatusNoContent:
		answer = jsonAnswer(http.StatusText(status), r.out)
	}
	responses[strconv.Itoa(status)] = answer
	return responses
}
