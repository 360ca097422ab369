package scriptargs

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

const draft7 = `"$schema": "https://json-schema.org/draft-07/schema", `

func parse(t *testing.T, text string) *Schema {
	t.Helper()
	schema, err := ParseSchema(text)
	if err != nil {
		t.Fatalf("%.200s: %v", text, err)
	}
	return schema
}

func times(n int, item string) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

func TestValidate(t *testing.T) {
	const tree = `{"anyOf": [{"type": "string"}, {"type": "array", "items": {"$ref": "#"}}]}`
	deepAndLong := strings.Replace(nested(16), "[]", `["`+strings.Repeat("x", 16000)+`"]`, 1)
	for _, c := range [][4]string{ // schema, matching, not matching, why not
		{`{"required": ["n"]}`, `{"n": null}`, `{}`, "missing"},
		{`{"properties": {"n": {"type": "integer"}}}`, `{"n": 12345678901234567890}`, `{"n": "1"}`, "n: type"},
		{`{"properties": {"n": {}}, "additionalProperties": false}`, `{"n": 1}`, `{"--n": 1}`, "additional"},
		{`{"prefixItems": [{"maxLength": 2}]}`, `["語語"]`, `["abc"]`, "maxLength"},
		{`{` + draft7 + `"items": [{"$ref": "#/definitions/a"}], "definitions": {"a": {"const": "a"}}}`, `["a"]`, `["b"]`, "const"},
		{`{"$id": "https://a.test/s", "items": {"$ref": "#/$defs/a~1b%20c"}, "$defs": {"a/b c": {"minimum": 1}}}`, `[1]`, `[0]`, "minimum"},
		// Data and the names of properties are not keywords.
		{`{"properties": {"$ref": {"const": {"$ref": "x"}}}, "default": {"$id": "y", "items": []}}`, `{"$ref": {"$ref": "x"}}`, `{"$ref": 1}`, "const"},
		// The largest arguments are not too much work for an ordinary schema.
		{tree, deepAndLong, `[[1]]`, "anyOf"},
		{tree, times(5000, `""`), `[1]`, "anyOf"},
		{`{"items": {"enum": ` + times(250, `"ab"`) + `}}`, times(3000, `"ab"`), `["c"]`, "enum"},
	} {
		schema := parse(t, c[0])
		if err := schema.Validate(c[1]); err != nil {
			t.Errorf("%.200s: %.200v", c[0], err)
		}
		if err := schema.Validate(c[2]); err == nil || !strings.Contains(err.Error(), c[3]) {
			t.Errorf("%.200s with %s: got %v", c[0], c[2], err)
		}
	}
}

// doubling has 40 definitions, each of which uses the next twice as step says.
func doubling(step string) string {
	var defs string
	for i := range 40 {
		next := fmt.Sprintf(step, fmt.Sprintf(`{"$ref": "#/$defs/%d"}`, i+1))
		defs += fmt.Sprintf(`"%d": {"allOf": %s},`, i, times(2, next))
	}
	return `{"$ref": "#/$defs/0", "$defs": {` + defs + `"40": {}}}`
}

func TestAnUnusableSchemaIsRefusedWithTheReason(t *testing.T) {
	for reason, texts := range map[string][]string{
		"JSON object":   {"", "true", "[]"},
		"end of JSON":   {"{"},
		"64 KiB":        {`{"title": "` + strings.Repeat("x", MaxSchema) + `"}`},
		"2,000 objects": {strings.Repeat(`{"items":`, 2001) + "true" + strings.Repeat("}", 2001)},
		"version":       {`{"$schema": "http://json-schema.org/draft-04/schema#"}`},
		"regexp":        {`{"pattern": "(?=a)"}`},
		"not a pointer": {`{"$ref": "#/$defs/none"}`, `{"$anchor": "a", "$ref": "#a"}`, `{"$ref": "other.json"}`},
		"$dynamicRef":   {`{"$dynamicAnchor": "a", "$dynamicRef": "#a"}`, `{"items": {"$id": "https://a.test/s"}}`},
		// The library would pass over the list, and so check nothing.
		"prefixItems": {`{"items": [{"const": "a"}]}`, `{"properties": {"a": {"items": [false]}}}`},
		"circle": {
			`{"$ref": "#"}`, `{"$REF": "#"}`, `{"not": {"$ref": "#"}}`, `{"AllOf": [{"$ref": "#/allOf/0"}]}`, `{"if": true, "then": {"$ref": "#"}}`,
			`{"dependentSchemas": {"a": {"$ref": "#"}}}`, `{` + draft7 + `"dependencies": {"a": {"$ref": "#"}}}`,
			`{"$defs": {"a": {"$ref": "#/$defs/b"}, "b": {"oneOf": [{"$ref": "#/$defs/a"}]}}}`,
			`{"properties": {"default": {"$ref": "#/properties/default"}}}`, doubling("%s"),
		},
		"": {`{"type": 1}`, `{"properties": {"a": null}}`, `{"allOf": [null]}`, `{"title": "a", "$ref": "#/title"}`},
	} {
		for _, text := range texts {
			if schema, err := ParseSchema(text); schema != nil || err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("%.80s: got %v, want %q", text, err, reason)
			}
		}
	}
}

func TestWorkThatMultipliesWithDepthIsRefused(t *testing.T) {
	object := strings.Repeat(`{"a":`, 16) + "1" + strings.Repeat("}", 16)
	for step, deep := range map[string]string{
		`{"items": %s}`: nested(16), `{"prefixItems": [%s]}`: nested(16), `{"contains": %s, "minContains": 0}`: nested(16), `{"unevaluatedItems": %s}`: nested(16),
		`{"properties": {"a": %s}}`: object, `{"patternProperties": {"": %s}}`: object, `{"additionalProperties": %s}`: object, `{"unevaluatedProperties": %s}`: object,
	} {
		schema := parse(t, `{"allOf": `+times(10, fmt.Sprintf(step, `{"$ref": "#"}`))+`}`)
		if err := schema.Validate(`[[], {"a": 1}]`); err != nil {
			t.Errorf("%s: %v", step, err)
		}
		if err := schema.Validate(deep); err == nil || !strings.Contains(err.Error(), "too much work") {
			t.Errorf("%s: got %v", step, err)
		}
	}
}

func TestNothingIsFetched(t *testing.T) {
	var fetched atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fetched.Store(true)
		_, _ = w.Write([]byte("{}"))
	}))
	defer server.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, form := range []string{`{"$ref": %q}`, `{"items": {"$ref": %q}}`, `{"$schema": %q}`, `{"$id": %q, "$ref": "other.json"}`} {
		for _, address := range []string{server.URL + "/schema.json", "file://" + filepath.ToSlash(file)} {
			if _, err := ParseSchema(fmt.Sprintf(form, address)); err == nil || fetched.Load() {
				t.Errorf("%s with %s: got %v, fetched %v", form, address, err, fetched.Load())
			}
		}
	}
}
