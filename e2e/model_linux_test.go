package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

type object = map[string]any

// A toolCall is the model's next move.
type toolCall struct {
	id, tool string
	input    object
}

// A model makes the calls that the test sends it, and hands back what it is told of each.
type model struct {
	agent     agent
	workspace string
	// marker is a tool by which to know the main conversation, if not the shell tool.
	marker string
	calls  chan toolCall
	heard  chan string
	turns  atomic.Int32
	// sawWrapper is set if a request has the rewritten command, which a real model would copy.
	sawWrapper atomic.Bool
	last       atomic.Pointer[witness]
}

// A dialect is one maker's API.
type dialect struct {
	// results returns what a tool said, if this part of a request has that.
	results func(o object) (result any, ok bool)
	// events streams a call, or with no tool a last word.
	events func(c toolCall) []object
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	var request object
	if json.Unmarshal(body, &request) != nil || request["stream"] != true && r.URL.Query().Get("alt") != "sse" {
		http.NotFound(w, r)
		return
	}
	if inner, wrapped := request["request"].(object); wrapped {
		request = inner
	}
	var call toolCall
	// A request without the shell tool is for a title or the like.
	if strings.Contains(fixture.JSON(request["tools"]), `"name":"`+cmp.Or(m.marker, m.agent.tool)+`"`) {
		m.last.Store(&witness{r.Header, string(body)})
		m.sawWrapper.Store(strings.Contains(string(body), " hook run -- "+m.workspace+" '"))
		select {
		case m.heard <- m.lastResult(request):
		case <-r.Context().Done():
			return
		}
		select {
		case call = <-m.calls:
		case <-r.Context().Done():
			return
		}
	}
	call.id = fmt.Sprint("call_", m.turns.Add(1))
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range m.agent.events(call) {
		if name, ok := event["type"]; ok {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", fixture.JSON(event))
	}
}

func (m *model) lastResult(v any) (text string) {
	var inside []any
	switch v := v.(type) {
	case []any:
		inside = v
	case object:
		if result, ok := m.agent.results(v); ok {
			return "\n" + flatten(result)
		}
		for _, key := range []string{"messages", "input", "contents", "content", "parts"} {
			inside = append(inside, v[key])
		}
	}
	for _, item := range inside {
		if found := m.lastResult(item); found != "" {
			text = found
		}
	}
	return text
}

func flatten(v any) (text string) {
	switch v := v.(type) {
	case string:
		return v + "\n"
	case []any:
		for _, item := range v {
			text += flatten(item)
		}
	case object:
		for _, item := range v {
			text += flatten(item)
		}
	}
	return text
}

var anthropic = dialect{
	func(o object) (any, bool) { return o["content"], o["type"] == "tool_result" },
	func(c toolCall) []object {
		block, delta, stop := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": "done"}, "end_turn"
		if c.tool != "" {
			block, stop = object{"type": "tool_use", "id": c.id, "name": c.tool, "input": object{}}, "tool_use"
			delta = object{"type": "input_json_delta", "partial_json": fixture.JSON(c.input)}
		}
		usage := object{"input_tokens": 1, "output_tokens": 1}
		return []object{
			{"type": "message_start", "message": object{"id": "msg_" + c.id, "type": "message", "role": "assistant", "model": "scripted", "content": []any{}, "usage": usage}},
			{"type": "content_block_start", "index": 0, "content_block": block},
			{"type": "content_block_delta", "index": 0, "delta": delta},
			{"type": "content_block_stop", "index": 0},
			{"type": "message_delta", "delta": object{"stop_reason": stop}, "usage": usage},
			{"type": "message_stop"},
		}
	},
}

var openAI = dialect{
	func(o object) (any, bool) { return o["output"], o["type"] == "function_call_output" },
	func(c toolCall) []object {
		item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": "done"}}}
		if c.tool != "" {
			item = object{"type": "function_call", "call_id": c.id, "name": c.tool, "arguments": fixture.JSON(c.input)}
		}
		return []object{
			{"type": "response.created", "response": object{"id": c.id}},
			{"type": "response.output_item.done", "item": item},
			{"type": "response.completed", "response": object{"id": c.id, "usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}}},
		}
	},
}

var google = dialect{
	func(o object) (any, bool) { return o["functionResponse"], o["functionResponse"] != nil },
	func(c toolCall) []object {
		part := object{"text": "done"}
		if c.tool != "" {
			part = object{"functionCall": object{"name": c.tool, "args": c.input}}
		}
		return []object{{"candidates": []object{{"content": object{"role": "model", "parts": []object{part}}, "finishReason": "STOP"}}}}
	},
}
