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

// A drainingConn is a connection that knows which requests lack an answer. It keeps
// the end of input from the SDK, which would drop them all.
type drainingConn struct {
	sdk.Connection
	transport sdk.Transport
	// ended is closed at the end of input, and drained once nothing is pending after it.
	ended, drained chan struct{}

	mu      sync.Mutex
	pending map[jsonrpc.ID]bool
}

func newDrainingConn(transport sdk.Transport) *drainingConn {
	return &drainingConn{
		transport: transport,
		ended:     make(chan struct{}),
		drained:   make(chan struct{}),
		pending:   map[jsonrpc.ID]bool{},
	}
}

func (c *drainingConn) Connect(ctx context.Context) (_ sdk.Connection, err error) {
	c.Connection, err = c.transport.Connect(ctx)
	return c, err
}

func (c *drainingConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := c.Connection.Read(ctx)
	// A subscription is answered only when it ends.
	if request, ok := message.(*jsonrpc.Request); ok && request.IsCall() && request.Method != "subscriptions/listen" {
		c.update(func() { c.pending[request.ID] = true })
	}
	if errors.Is(err, io.EOF) {
		c.update(func() { close(c.ended) })
		<-c.drained
	}
	return message, err
}

func (c *drainingConn) Write(ctx context.Context, message jsonrpc.Message) error {
	if response, ok := message.(*jsonrpc.Response); ok {
		defer c.update(func() { delete(c.pending, response.ID) })
	}
	return c.Connection.Write(ctx, message)
}

func (c *drainingConn) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
	if len(c.pending) == 0 && closed(c.ended) && !closed(c.drained) {
		close(c.drained)
	}
}

func (c *drainingConn) await(ctx context.Context, timeout time.Duration) {
	select {
	case <-c.drained:
	case <-ctx.Done():
	case <-time.After(timeout):
	}
}
