package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/runner"
)

const (
	maxText = 96 << 10
	// maxResult bounds a result's JSON. Clients drop the connection at a message not much larger.
	maxResult = 8 << 20
)

// A reply is a tool's answer.
type reply struct {
	// data is a JSON object.
	data any
	text string
	// next goes into both forms, since several agents show their model only the structured one.
	next   []string
	failed bool
}

func (r reply) result() *sdk.CallToolResult {
	data, err := marshal(r.data)
	if err != nil {
		return refused(err).result()
	}
	text, _ := capture.Clip(r.text, maxText)
	if next := strings.Join(r.next, " "); next != "" {
		quoted, _ := marshal(next)
		// First, where an agent that cuts a long result keeps it.
		data, text = slices.Concat([]byte(`{"next":`), quoted, []byte(","), data[1:]), text+"\n"+next
	}
	return &sdk.CallToolResult{
		Content:           []sdk.Content{&sdk.TextContent{Text: strings.ToValidUTF8(text, "\ufffd")}},
		StructuredContent: json.RawMessage(data),
		IsError:           r.failed,
	}
}

type failure struct {
	Error   *cordon.Refusal `json:"error"`
	Failure *cordon.Failure `json:"failure,omitempty"`
	Request string          `json:"request_id,omitempty"`
}

// refused gives Cordon's own failure a refusal's shape, with no gate.
func refused(err error) reply {
	broken, _ := errors.AsType[*cordon.Failure](err)
	refusal, ok := errors.AsType[*cordon.Refusal](err)
	switch {
	case ok:
	case broken != nil && broken.MayHaveRun:
		refusal = &cordon.Refusal{
			Message: err.Error(),
			Hint:    "check what it did before you run it again, and tell the user that the backend failed",
		}
	case broken != nil:
		refusal = &cordon.Refusal{Message: err.Error(), Hint: "tell the user, who can check the backend's server"}
	case errors.Is(err, context.Canceled):
		refusal = &cordon.Refusal{Message: "the call was canceled"}
	default:
		refusal = &cordon.Refusal{Message: err.Error(), Hint: "a person can run `cordon doctor`"}
	}
	text := runner.ModelText{}.Render(nil, err)
	if refusal.Gate == "" {
		text = "[error] " + textfmt.Line(refusal.Error())
	}
	return reply{data: failure{Error: refusal, Failure: broken}, text: text, failed: true}
}

type ranOutput struct {
	*cordon.Result
	Failure *cordon.Failure `json:"failure,omitempty"`
}

// ran is the reply for what a runner returned. A denial or a non-zero exit is no error.
func (b brevity) ran(whole *cordon.Result, err error) reply {
	if whole == nil {
		return refused(err)
	}
	limit := int(min(cmp.Or(b.MaxOutput, maxResult), maxResult))
	result := clipped(whole, limit)
	if data, _ := json.Marshal(result); len(data) > maxResult {
		result = clipped(whole, min(limit, maxResult/16)) // JSON can take six bytes for one
	}
	broken, _ := errors.AsType[*cordon.Failure](err)
	r := reply{
		data: ranOutput{result, broken},
		next: advice(result),
		text: runner.ModelText{}.Render(clipped(whole, min(limit, textPerStream)), nil) + "\n[run " + result.ID + "]",
	}
	if b.MaxOutput == 0 && len(result.Stdout)+len(result.Stderr) > longOutput {
		r.next = append(r.next, "The output is long: max_output_bytes asks for less, and read_log_file has its end.")
	}
	if err != nil && result.Status != cordon.StatusCanceled {
		r.next = append(r.next, "Tell the user: "+textfmt.Line(err.Error())+".")
	}
	return r
}
