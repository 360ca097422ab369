package fleet

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
)

// A carrier joins a line to a pair of subjects.
type carrier struct {
	*line
	node *node
	sub  *nats.Subscription
	to   string
}

// listen receives from now on. Follow it with start or drop.
func (n *node) listen(from, to string) (*carrier, error) {
	l := newLine()
	sub, err := n.nats.Subscribe(from, func(m *nats.Msg) { l.arrive(m.Data) })
	return &carrier{l, n, sub, to}, err
}

func (c *carrier) drop() { _ = c.sub.Unsubscribe() } // fails only once NATS is closed

func (c *carrier) start() {
	c.node.lines.Add(1)
	go func() {
		defer c.node.lines.Add(-1)
		defer c.drop()
		defer context.AfterFunc(c.node.life, func() { _ = c.Close() })()
		ticker := time.NewTicker(c.node.pace.tick())
		defer ticker.Stop()
		for !c.node.nats.IsClosed() {
			raw, over := c.next()
			if raw != nil {
				_ = c.node.nats.Publish(c.to, raw) // a loss like any other
			}
			if over {
				return
			} else if raw != nil {
				continue
			}
			select {
			case <-c.wake:
			case <-ticker.C:
				c.tick(c.node.nats.IsConnected())
			}
		}
		_ = c.Close()
	}()
}
