package mcp

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"slices"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/runner"
)

const (
	formKey   = "approval"
	formField = "approve"
)

// A question is a request that waits in the store. Its ctx ends when it is answered there, or expires.
type question struct {
	runner.Request
	ctx     context.Context
	answers chan verdict
}

type verdict struct {
	runner.Answer
	err error
}

// Approve hands the question to the MCP request that attends the call, and waits.
func (c *call) Approve(ctx context.Context, request runner.Request) (runner.Answer, error) {
	c.leave() // a slow person must not hold up other calls, and paces these
	q := &question{request, ctx, make(chan verdict, 1)}
	for questions := c.questions; ; questions = nil {
		select {
		case questions <- q:
		case v := <-q.answers:
			return v.Answer, v.err
		case <-ctx.Done():
			return runner.Answer{}, context.Cause(ctx)
		}
	}
}

func sameSecret(a, b string) bool {
	sumA, sumB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(sumA[:], sumB[:]) == 1
}

func (t *toolRequest) canAsk() bool {
	client := t.req.ClientCapabilities()
	if client == nil || client.Elicitation == nil {
		return false
	}
	// A client that names no mode has forms.
	return client.Elicitation.Form != nil || client.Elicitation.URL == nil
}

// takesInputRequests goes by the request alone. A client that names the newest revision
// in initialize is given an older one, though the SDK still reports the one that it named.
func (t *toolRequest) takesInputRequests() bool {
	revision, _ := t.req.Params.GetMeta()[sdk.MetaKeyProtocolVersion].(string)
	return revision >= sessionless
}

// form has one required field with no default, since some clients accept an empty form by themselves.
func (t *toolRequest) form(q *question) *sdk.ElicitParams {
	return &sdk.ElicitParams{
		Mode:    "form",
		Message: t.Describe(q.Request),
		RequestedSchema: &jsonschema.Schema{
			Type:     "object",
			Required: []string{formField},
			Properties: map[string]*jsonschema.Schema{
				formField: {Type: "boolean", Title: "Approve", Description: "Allow exactly this, once"},
			},
		},
	}
}

// ask puts the open question to the client. It returns the result that ends this request, or nil to go on.
func (t *toolRequest) ask(ctx context.Context, c *call) *sdk.CallToolResult {
	q := c.open
	var result *sdk.CallToolResult
	switch {
	case !t.canAsk():
		runner.Unattended(q.ctx)
		result = t.waiting(q).result()
	case t.takesInputRequests():
		c.state, c.exact = rand.Text(), t.exact
		result = &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{formKey: t.form(q)}, RequestState: c.state}
	default:
		t.elicit(ctx, c)
		return nil
	}
	if t.parked.put(c) {
		return result
	}
	c.cancel()
	<-c.done
	return refused(cordon.GateApproval.Refuse("ask the user to answer those in `cordon approvals`",
		"%d requests wait for a person already", maxParked)).result()
}

// elicit asks in a revision with sessions. The SDK could make this of an input request. But it would
// not come back after an invalid form or a cancellation, nor withdraw the form when `cordon approve` answers first.
func (t *toolRequest) elicit(ctx context.Context, c *call) {
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.open.ctx, cancel)()
	var form *sdk.ElicitResult
	var err error
	back := make(chan struct{})
	go func() {
		defer close(back)
		form, err = t.req.Session.Elicit(asking, t.form(c.open))
	}()
	for ticks := time.Tick(progressEvery); !closed(back); {
		select {
		case <-ticks:
			t.report(ctx, c.live)
		case <-back:
		}
	}
	if asking.Err() == nil {
		t.answer(c, form, err)
	}
}

// answer takes all but an explicit yes for a no.
func (t *toolRequest) answer(c *call, form *sdk.ElicitResult, err error) {
	q, how := c.open, "MCP form"
	if client := t.req.ClientInfo(); client != nil {
		how += " in " + textfmt.Line(textfmt.Shorten(client.Name, 60))
	}
	answer := verdict{Answer: runner.Answer{By: t.Person(how)}}
	refusal := cordon.GateApproval.Refuse("tell the user, who may not have seen it",
		"the client's form came back with no answer, which is a no")
	if q.Kind == runner.KindRetry {
		refusal.Hint += "; they can run `cordon elevate " + q.Run + "`"
	}
	switch {
	case err != nil:
		refusal.Message += fmt.Sprintf(": %.200v", err)
		answer.err = refusal
	case form.Action == "accept" && form.Content[formField] == true:
		answer.Approved = true
	case form.Action != "decline" && form.Content[formField] != false:
		answer.err = refusal
	}
	q.answers <- answer
	c.open = nil
}

func (t *toolRequest) waiting(q *question) reply {
	hint := fmt.Sprintf("ask the user to run `cordon approve %s` in a terminal within %v, "+
		"then call %s again with the same arguments for the outcome",
		q.ID, time.Until(q.Expires).Round(time.Second), t.req.Params.Name)
	refusal := cordon.GateApproval.Refuse(hint,
		"request %s waits in `cordon approvals`, since this client cannot ask a person; nothing has run", q.ID)
	return reply{
		data:   failure{Error: refusal, Request: q.ID},
		text:   "[waiting] " + refusal.Message + ". Next, " + refusal.Hint + ".",
		failed: true,
	}
}

// refresh drops a question that was answered in the store a moment ago, before the runner has seen that.
func (t *toolRequest) refresh(ctx context.Context, c *call) {
	requests, err := t.Runner.Waiting(ctx)
	if err != nil || c.open == nil {
		return
	}
	if !slices.ContainsFunc(requests, func(r runner.Request) bool { return r.ID == c.open.ID }) {
		c.open = nil
	}
}
