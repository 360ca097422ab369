package mcp

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// An owing is a connection that knows which requests lack an answer. It keeps
// the end of input from the SDK, which would drop them all.
type owing struct {
	sdk.Connection
	transport sdk.Transport
	// ended is closed at the end of input, and settled once nothing is owed after it.
	ended, settled chan struct{}

	mu   sync.Mutex
	owed map[jsonrpc.ID]bool
}

func newOwing(transport sdk.Transport) *owing {
	return &owing{
		transport: transport,
		ended:     make(chan struct{}),
		settled:   make(chan struct{}),
		owed:      map[jsonrpc.ID]bool{},
	}
}

func (o *owing) Connect(ctx context.Context) (_ sdk.Connection, err error) {
	o.Connection, err = o.transport.Connect(ctx)
	return o, err
}

func (o *owing) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := o.Connection.Read(ctx)
	// A subscription is answered only when it ends.
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() && request.Method != "subscriptions/listen" {
		o.update(func() { o.owed[request.ID] = true })
	}
	if errors.Is(err, io.EOF) {
		o.update(func() { close(o.ended) })
		<-o.settled
	}
	return message, err
}

func (o *owing) Write(ctx context.Context, message jsonrpc.Message) error {
	if response, ok := message.(*jsonrpc.Response); ok {
		defer o.update(func() { delete(o.owed, response.ID) })
	}
	return o.Connection.Write(ctx, message)
}

func (o *owing) update(change func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	change()
	if len(o.owed) == 0 && closed(o.ended) && !closed(o.settled) {
		close(o.settled)
	}
}

func (o *owing) await(ctx context.Context, patience time.Duration) {
	select {
	case <-o.settled:
	case <-ctx.Done():
	case <-time.After(patience):
	}
}
