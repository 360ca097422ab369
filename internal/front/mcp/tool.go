package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon"
)

// An effect is what a tool's annotations say of it.
type effect int

const (
	reads  effect = iota
	starts        // adds something, and does no more when repeated
	stops
	runs
)

type tool struct {
	name, title, description string
	effect                   effect
}

func (t tool) annotations() *sdk.ToolAnnotations {
	return &sdk.ToolAnnotations{
		Title:           t.title,
		ReadOnlyHint:    t.effect == reads,
		IdempotentHint:  t.effect != runs,
		DestructiveHint: new(t.effect >= stops),
		OpenWorldHint:   new(t.effect == runs),
	}
}

// A subject is arguments of which only a part says whether two calls are the same.
type subject interface{ subject() string }

// add serves a tool whose structured result has the fields of Out. The SDK's
// typed handlers would pass the arguments through a map, and lose key order and digits.
func add[Out, In any](s *server, t tool, do func(context.Context, *call, In) reply) {
	input := inputSchema[In]()
	spec := &sdk.Tool{
		Name:         t.name,
		Title:        t.title,
		Description:  t.description,
		Annotations:  t.annotations(),
		InputSchema:  input,
		OutputSchema: outputSchema[Out](),
	}
	s.protocol.AddTool(spec, func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		ctx, cancel := s.exchanges.bind(ctx, req)
		defer cancel()
		var in In
		canonical, err := decode(req.Params.Arguments, input, &in)
		if err != nil {
			return refused(err).result(), nil
		}
		request := &toolRequest{server: s, req: req, exact: t.name + " " + canonical}
		request.key = request.exact
		if req.Params.RequestState != "" {
			return request.resume(ctx)
		}
		if part, ok := any(in).(subject); ok {
			request.key = t.name + " " + part.subject()
		}
		return request.begin(ctx, func(ctx context.Context, c *call) reply {
			var err error
			c.leave, err = s.turns.take(ctx, t.effect)
			if err != nil {
				return refused(err)
			}
			defer c.leave()
			return do(ctx, c, in)
		}), nil
	})
}

// decode fills in a tool's arguments, and returns them in a form that does not depend on their order.
func decode(raw json.RawMessage, schema *jsonschema.Schema, into any) (string, error) {
	hint := "the arguments are " + strings.Join(schema.PropertyOrder, ", ")
	if len(schema.Properties) == 0 {
		hint = "the tool takes none"
	}
	given := map[string]json.RawMessage{}
	if len(raw) > 0 && json.Unmarshal(raw, &given) != nil {
		return "", cordon.GateArguments.Refuse(hint, "the arguments are not an object")
	}
	// Checked here, since package json would take a name in any letter case.
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if schema.Properties[name] == nil {
			return "", cordon.GateArguments.Refuse(hint+"; the workspace and the policy are the user's to set",
				"there is no argument named %.80q", name)
		}
	}
	// Some models write null for what they leave out.
	maps.DeleteFunc(given, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	for _, name := range schema.Required {
		if given[name] == nil {
			return "", cordon.GateArguments.Refuse(hint, "the argument %s is missing", name)
		}
	}
	canonical, err := marshal(given)
	if err == nil {
		err = json.Unmarshal(canonical, into)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		name := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:]
		return "", cordon.GateArguments.Refuse("see the tool's input schema",
			"the argument %s cannot be or hold this %.80s", name, wrong.Value)
	}
	return string(canonical), err
}

// marshal leaves <, > and & as they are.
func marshal(value any) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}
