package mcp

import (
	"context"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/runner"
)

// A call is one use of a tool. It runs in a goroutine of its own, since one that
// needs approval spans several requests and must still run only once.
type call struct {
	*server
	key    string
	cancel context.CancelFunc
	// leave gives up the call's turn.
	leave func()
	// questions carries the runner's request to whichever request attends.
	questions chan *question
	live      *live

	// done is closed once reply and ended are set.
	done  chan struct{}
	reply reply
	ended time.Time

	// These belong to the request that attends, or else to the parking.
	open *question
	// state is what the answer to a form must bring, and exact the tool and arguments that it is good for.
	state, exact string
}

// load returns the config as it is now, and a runner that asks through this call.
func (c *call) load(ctx context.Context) (*config.Config, *runner.Runner, error) {
	settings, r, err := c.Load(ctx)
	if err == nil {
		r.Approver = c
	}
	return settings, r, err
}

// A toolRequest is one MCP request for a call. Only one attends a call at a time.
type toolRequest struct {
	*server
	req *sdk.CallToolRequest
	// exact is the tool and its arguments, and key the part that makes a call the same.
	exact, key string
	progress   int
}

// begin starts a call, unless the same one was left to wait for a person.
func (t *toolRequest) begin(ctx context.Context, do func(context.Context, *call) reply) *sdk.CallToolResult {
	if c := t.parked.take(func(c *call) bool { return c.key == t.key }); c != nil {
		t.refresh(ctx, c)
		return t.attend(ctx, c,
			"This is the outcome of your earlier call, which waited for a person. Calling again makes a new request.")
	}
	life, cancel := context.WithCancel(t.life)
	c := &call{
		server:    t.server,
		key:       t.key,
		cancel:    cancel,
		questions: make(chan *question, 1),
		live:      newLive(),
		done:      make(chan struct{}),
	}
	err := t.spawn(func() {
		defer close(c.done)
		defer cancel()
		c.reply = do(life, c)
		c.ended = time.Now()
	})
	if err != nil {
		cancel()
		return refused(err).result()
	}
	return t.attend(ctx, c)
}

// resume brings the answer to a form. The state is a random name for what the
// server keeps, so a client can neither forge nor change it, and taking it uses it up.
func (t *toolRequest) resume(ctx context.Context) (*sdk.CallToolResult, error) {
	c := t.parked.take(func(c *call) bool { return c.exact == t.exact && sameSecret(c.state, t.req.Params.RequestState) })
	if c == nil {
		return nil, &jsonrpc.Error{
			Code:    jsonrpc.CodeInvalidParams,
			Message: "the request state is unknown, used, expired or of another call",
		}
	}
	if form, ok := t.req.Params.InputResponses[formKey].(*sdk.ElicitResult); ok {
		t.answer(c, form, nil)
	}
	return t.attend(ctx, c), nil
}

// attend returns when the call has ended, or needs a person. If the client gives up first, the call ends.
func (t *toolRequest) attend(ctx context.Context, c *call, notes ...string) *sdk.CallToolResult {
	ticks := time.NewTicker(progressEvery)
	defer ticks.Stop()
	for started := c.live.started; ; {
		if c.open != nil && c.open.ctx.Err() == nil && ctx.Err() == nil {
			if result := t.ask(ctx, c); result != nil {
				return result
			}
		}
		select {
		case c.open = <-c.questions:
		case <-started:
			started = nil
			t.report(ctx, c.live)
		case <-ticks.C:
			t.report(ctx, c.live)
		case <-ctx.Done():
			c.cancel()
			<-c.done
			return c.reply.result()
		case <-c.done:
			c.reply.next = append(c.reply.next, notes...)
			return c.reply.result()
		}
	}
}
