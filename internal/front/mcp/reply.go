package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/skill"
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
	text := skill.Render(nil, err)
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
		text: skill.Render(clipped(whole, min(limit, textPerStream)), nil) + "\n[run " + result.ID + "]",
	}
	if b.MaxOutput == 0 && len(result.Stdout)+len(result.Stderr) > longOutput {
		r.next = append(r.next, "The output is long: max_output_bytes asks for less, and read_log_file has its end.")
	}
	if err != nil && result.Status != cordon.StatusCanceled {
		r.next = append(r.next, "Tell the user: "+textfmt.Line(err.Error())+".")
	}
	return r
}

func advice(r *cordon.Result) (next []string) {
	lifted, staying := access.SplitDenials(r)
	if len(lifted) > 0 && len(staying) > 0 {
		next = append(next, "No approval can allow "+textfmt.Denials(staying)+".")
	}
	switch {
	case len(lifted) > 0:
		next = append(next,
			fmt.Sprintf(
				"The sandbox blocked part of this run. If the task needs that access, call request_elevation with run_id %q and a reason: "+
					"a person decides, and the command then runs again from the start. Do not work around the block.", r.ID))
	case r.Restricted:
		next = append(next,
			"The sandbox blocked part of this run, and no approval can allow it. Do without that access, or tell the user.")
	}
	if r.Status == cordon.StatusTimedOut {
		next = append(next,
			"It was ended at its time-out. Pass a larger timeout_seconds or background: true, unless the user has capped the time-out.")
	}
	if i := slices.IndexFunc(r.Connections, func(c cordon.Connection) bool {
		return c.Error != ""
	}); i >= 0 && r.ExitCode != 0 {
		c := r.Connections[i]
		next = append(next, textfmt.Line(fmt.Sprintf("%s is allowed, but the connection failed: %.300s.", c.Host, c.Error)))
	}
	if r.Preview != nil && !r.Preview.Expires.IsZero() {
		next = append(next,
			fmt.Sprintf(
				"This was a preview, so the workspace is unchanged. diff_preview, apply_preview and discard_preview take run_id %q.", r.ID))
	}
	if r.TrailReplaced {
		next = append(next,
			"Cordon's state folder was deleted or replaced during the run, with its audit trail. Tell the user.")
	}
	if len(r.Conflicts) > 0 {
		next = append(next,
			"Some of its changes met others on the host or depend on a denied write, and were not applied: compare the files in conflicts.")
	}
	if len(r.SetAside) > 0 {
		next = append(next, "It changed a protected file, which was moved out of the way: "+
			textfmt.Shorten(textfmt.Word(r.SetAside[0]), 200)+".")
	}
	switch r.Left {
	case cordon.LeftRunning:
		next = append(next,
			fmt.Sprintf("For the processes that it left running, read_background and stop_background take run_id %q.", r.ID))
	case cordon.LeftEnded:
		next = append(next,
			"What it left running was ended, since an approval, a preview or a skill's grant lasts for one run. To keep a server up, run it without & and with background: true.")
	}
	return next
}
