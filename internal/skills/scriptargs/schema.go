package scriptargs

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// MaxSchema is the size of the largest schema.
const MaxSchema = 64 << 10

// A Schema is a JSON Schema that refers to nothing but itself.
type Schema struct {
	resolved *jsonschema.Resolved
	document any
}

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
	if err := checkSchemas(document, document, schema.Schema != "", true); err != nil {
		return nil, err
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return nil, err
	}
	return &Schema{resolved, document}, nil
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
	if room := maxWork; !affordable(s.document, s.document, value, &room) {
		return errors.New("it is too much work to check them against the schema")
	}
	if err := s.resolved.Validate(value); err != nil {
		return errors.New(strings.NewReplacer("validating root: ",
			"", "validating /properties/", "", "validating ", "").Replace(err.Error()))
	}
	return nil
}
