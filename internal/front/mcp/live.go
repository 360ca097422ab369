package mcp

import (
	"context"
	"io"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/capture"
)

const (
	progressEvery = 2 * time.Second
	// maxRead is the most bytes that a tool reads at once.
	maxRead = 64 << 10
)

// live is what is known of a run before its result.
type live struct {
	// started is closed once id is set.
	started chan struct{}
	id      string

	mu     sync.Mutex
	output []byte
}

func newLive() *live { return &live{started: make(chan struct{})} }

func (l *live) start(id string) {
	l.id = id
	close(l.started)
}

// stream returns a new writer each time, as a backend merges two streams that have the same.
func (l *live) stream() io.Writer { return &struct{ io.Writer }{l} }

func (l *live) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.output = append(l.output, data...)
	if len(l.output) > 4*maxRead {
		l.output = append(l.output[:0], l.output[len(l.output)-2*maxRead:]...)
	}
	return len(data), nil
}

// recent returns the end of both streams.
func (l *live) recent(limit int64) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return capture.FileEnd(string(l.output), limit)
}

// report sends progress, if the client asked for it. That also keeps many a client from timing out.
func (t *toolRequest) report(ctx context.Context, l *live) {
	token := t.req.Params.GetProgressToken()
	if token == nil {
		return
	}
	message := "waiting to start"
	if closed(l.started) {
		message = "run " + l.id + " is running"
		if text := strings.TrimSpace(l.recent(200)); text != "" {
			message += ": " + textfmt.Line(text[strings.LastIndexAny(text, "\r\n")+1:])
		}
	}
	t.progress++
	// A client that has gone cancels the call.
	_ = t.req.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{
		ProgressToken: token,
		Progress:      float64(t.progress),
		Message:       message,
	})
}
