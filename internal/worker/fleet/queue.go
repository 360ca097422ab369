package fleet

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// A claim is a worker's offer to take a ticket's run, over a line of this name.
type claim struct {
	Ticket       string   `json:"ticket"`
	Line         string   `json:"line"`
	Interpreters []string `json:"interpreters"`
}

// The answers to a claim.
const (
	claimAccepted = "yours"
	claimGone     = "gone"
	claimUnfit    = "unfit" // the ticket is for a worker with another interpreter
)

// A queue has a requester's tickets that no worker has yet.
type queue struct {
	mu      sync.Mutex
	waiting map[string]*ticket
}

type ticket struct {
	interpreter string
	taken       chan *carrier
}

// dial waits for a worker to claim a new ticket.
func (f *Fleet) dial(ctx context.Context, interpreter string) (io.ReadWriteCloser, error) {
	id, t := rand.Text(), &ticket{interpreter, make(chan *carrier, 1)}
	f.queue.mu.Lock()
	f.queue.waiting[id] = t
	f.queue.mu.Unlock()
	defer f.withdraw(id, t)

	ticker := time.NewTicker(f.pace.again())
	defer ticker.Stop()
	for began := time.Now(); ; {
		// The stream holds one message for each subject. So a ticket that is still there
		// keeps its place, and one that was lost in any way is back, with no need to know which.
		_ = f.nats.Publish(f.names.ticket(f.id, id), nil)
		select {
		case line := <-t.taken:
			return line, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-f.life.Done():
			return nil, errClosed
		case <-ticker.C:
		}
		switch waited := time.Since(began); {
		case waited > f.pace.busy:
			return nil, fmt.Errorf("no worker of the fleet %q has been free for %v", f.names, f.pace.busy)
		case waited > f.pace.absent && !f.roll.heard(interpreter, time.Now().Add(-f.pace.absent)):
			return nil, f.nobody(interpreter)
		}
		f.callRoll()
	}
}

func (f *Fleet) withdraw(id string, t *ticket) {
	f.queue.mu.Lock()
	defer f.queue.mu.Unlock()
	delete(f.queue.waiting, id)
	select {
	case line := <-t.taken: // a moment too late
		_ = line.Close()
	default:
	}
}

// claimed accepts one claim for each ticket.
func (f *Fleet) claimed(m *nats.Msg) {
	var c claim
	if json.Unmarshal(m.Data, &c) != nil || !randomID.MatchString(c.Line) {
		return
	}
	f.queue.mu.Lock()
	defer f.queue.mu.Unlock()
	answer := claimGone
	if t := f.queue.waiting[c.Ticket]; t != nil {
		if t.interpreter != "" && !slices.Contains(c.Interpreters, t.interpreter) {
			answer = claimUnfit
		} else if line, err := f.listen(f.names.toServer(c.Line), f.names.toWorker(c.Line)); err == nil {
			delete(f.queue.waiting, c.Ticket)
			line.start()
			answer = claimAccepted
			t.taken <- line
		}
	}
	_ = m.Respond([]byte(answer)) // if it is lost the line ends, and the run gets a new ticket
}
