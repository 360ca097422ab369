package mcp

import (
	"context"
	"crypto/rand"
	"net/http"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// exchangeHeader leads from a tool's handler back to its HTTP request, of which the SDK passes on only the header.
const exchangeHeader = "Cordon-Exchange"

// exchanges are the HTTP requests in progress. In a session the SDK lets a call
// go on when its connection or its session has ended, though no result could be delivered.
type exchanges struct{ open sync.Map }

type exchange struct {
	session string
	ctx     context.Context
	cancel  context.CancelFunc
}

func (e *exchanges) begin(r *http.Request) (end func()) {
	session, id := r.Header.Get("Mcp-Session-Id"), rand.Text()
	if r.Method == http.MethodDelete && session != "" {
		for _, value := range e.open.Range {
			if other := value.(exchange); other.session == session {
				other.cancel()
			}
		}
	}
	ctx, cancel := context.WithCancel(r.Context())
	r.Header.Set(exchangeHeader, id)
	e.open.Store(id, exchange{session, ctx, cancel})
	return func() {
		e.open.Delete(id)
		cancel()
	}
}

// bind returns a context that also ends with the HTTP request, if there is one.
func (e *exchanges) bind(ctx context.Context, req *sdk.CallToolRequest) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if req.Extra == nil || req.Extra.Header == nil {
		return ctx, cancel
	}
	if value, open := e.open.Load(req.Extra.Header.Get(exchangeHeader)); open {
		context.AfterFunc(value.(exchange).ctx, cancel)
	} else {
		cancel()
	}
	return ctx, cancel
}
