package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/worker"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// A poolWorker is a worker's side of the fleet.
type poolWorker struct {
	*node
	protocol.Member
	// mute has the requesters that have just left a claim unanswered.
	mute sync.Map
}

// Work gives the server the fleet's runs until ctx ends. Then it takes no more, and gives those
// that it has the time of drain. Once it is at work it tells joined where, without any password.
func Work(
	ctx context.Context, o Options, server *worker.Server, drain time.Duration, joined func(address string),
) error {
	member, err := worker.PoolMember(server)
	if err != nil {
		return err
	}
	member.Interpreters() // the first look hashes them all, and would make a claim late
	n, err := join(ctx, o, names.workerInbox)
	if err != nil {
		return err
	}
	defer n.leave()
	h := &poolWorker{node: n, Member: member}
	roll, rollErr := n.nats.Subscribe(n.names.roll(), func(m *nats.Msg) {
		names, _ := json.Marshal(h.Interpreters())
		_ = m.Respond(names) // it is called again
	})
	consumer, err := n.tickets(ctx)
	err = cmp.Or(n.nats.LastError(), rollErr, err)
	if err != nil {
		return cordon.GateEnabled.Refuse("turn on JetStream, and allow this user the fleet's subjects",
			"the fleet's queue cannot be opened: %v", err)
	}
	joined(fmt.Sprintf("%s, in the fleet %s", n.nats.ConnectedAddr(), n.names))

	// The client does not reconnect after an error from NATS that it does not know.
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	n.nats.SetClosedHandler(func(*nats.Conn) { stop() })

	var runs sync.WaitGroup
	running, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer cut()
	for slots := make(chan struct{}, h.Slots); ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case slots <- struct{}{}:
			if m := h.pull(ctx, consumer); m != nil {
				runs.Go(func() {
					h.take(running, m)
					<-slots
				})
			}
		}
	}
	_ = roll.Unsubscribe() // fails only once NATS is closed
	slog.Info("the worker takes no more runs")
	defer time.AfterFunc(drain, cut).Stop()
	runs.Wait()
	if n.nats.IsClosed() {
		return fmt.Errorf("NATS has closed the connection: %w", n.nats.LastError())
	}
	return nil
}

// pull returns nil only once ctx has ended.
func (h *poolWorker) pull(ctx context.Context, consumer jetstream.Consumer) jetstream.Msg {
	for failing := false; ctx.Err() == nil; {
		// A restart of NATS forgets the request, so it is a short one.
		brief, cancel := context.WithTimeout(ctx, h.pace.reply())
		m, err := consumer.Next(jetstream.FetchContext(brief))
		cancel()
		if err == nil && ctx.Err() == nil {
			return m
		} else if err == nil {
			_ = m.Nak() // or it is redelivered later
		}
		if !errors.Is(err, nats.ErrTimeout) && !errors.Is(err, context.DeadlineExceeded) {
			select {
			case <-ctx.Done():
			case <-time.After(h.pace.tick()):
			}
		}
		if ctx.Err() != nil || !h.nats.IsConnected() {
			continue
		}
		// The queue may be gone, rather than empty.
		brief, cancel = context.WithTimeout(ctx, h.pace.reply())
		_, err = h.tickets(brief)
		cancel()
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("the fleet's queue cannot be opened", "error", err)
		}
		failing = err != nil
	}
	return nil
}

// take claims a ticket, and serves its run.
// To drop one is always safe, as a requester that still waits offers it again.
func (h *poolWorker) take(ctx context.Context, m jetstream.Msg) {
	requester, id, _ := strings.Cut(strings.TrimPrefix(m.Subject(), h.names.under("ticket.")), ".")
	if _, mute := h.mute.Load(requester); mute || !randomID.MatchString(requester) {
		_ = m.Ack()
		return
	}
	c := claim{Ticket: id, Line: rand.Text(), Interpreters: h.Interpreters()}
	line, err := h.listen(h.names.toWorker(c.Line), h.names.toServer(c.Line))
	if err != nil {
		return
	}
	request, _ := json.Marshal(c)
	reply, err := h.nats.Request(h.names.claims(requester), request, h.pace.reply())
	if err == nil && string(reply.Data) == claimUnfit {
		line.drop()
		_ = m.NakWithDelay(h.pace.tick())
		return
	}
	_ = m.Ack()
	switch {
	case err == nil && string(reply.Data) == claimAccepted:
		line.start()
		h.Answer(ctx, line)
	case err == nil || errors.Is(err, nats.ErrNoResponders):
		line.drop()
	default:
		// NATS takes minutes to notice a host that has vanished, and each of its tickets would cost this wait.
		h.mute.Store(requester, nil)
		time.AfterFunc(h.pace.reply(), func() { h.mute.Delete(requester) })
		line.start() // to say goodbye, in case the claim was accepted
		_ = line.Close()
	}
}
