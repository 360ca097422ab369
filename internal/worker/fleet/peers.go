package fleet

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	maxPeerMessage = 512 << 10
	// maxAsk bounds the wait for a server that died with the request in hand.
	maxAsk = time.Minute
)

// Serve answers other servers, concurrently. If several serve a topic, one gets each request.
// After stop no new request is taken, while answers that have begun go on.
func (f *Fleet) Serve(topic string, answer func(request []byte) []byte) (stop func(), err error) {
	if !topicName.MatchString(topic) {
		return nil, fmt.Errorf("%q cannot be a topic", topic)
	}
	sub, err := f.nats.QueueSubscribe(f.names.topic(topic), "servers", func(m *nats.Msg) {
		go func() { _ = m.Respond(answer(m.Data)) }() // the asker's wait is bounded
	})
	if err != nil {
		return nil, err
	}
	// With NATS away the wait would be in vain, and each new run would hold up the next.
	if f.nats.IsConnected() {
		_ = f.nats.FlushTimeout(f.pace.reply()) // or it takes effect on reconnecting
	}
	return func() { _ = sub.Unsubscribe() }, nil
}

// Ask sends a request once. It fails at once if nobody serves the topic or NATS is
// away, and after a minute if ctx has no deadline.
func (f *Fleet) Ask(ctx context.Context, topic string, request []byte) ([]byte, error) {
	if !topicName.MatchString(topic) || len(request) > maxPeerMessage {
		return nil, fmt.Errorf("%q cannot be a topic, or the request is longer than 512 KiB", topic)
	}
	if err := f.Ready(); err != nil {
		return nil, err
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, maxAsk)
		defer cancel()
	}
	m, err := f.nats.RequestWithContext(ctx, f.names.topic(topic), request)
	if err != nil {
		return nil, fmt.Errorf("asking another server: %w", err)
	}
	return m.Data, nil
}
