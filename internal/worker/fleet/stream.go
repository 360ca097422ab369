package fleet

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const consumerName = "workers"

// tickets finds the fleet's consumer, or makes it and its stream. It changes
// neither, so an operator can make them first, with replicas.
func (n *node) tickets(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, n.pace.silence)
	defer cancel()
	js, err := jetstream.New(n.nats)
	if err != nil {
		return nil, err
	}
	consumer, err := js.Consumer(ctx, n.names.stream(), consumerName)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = js.CreateStream(ctx, jetstream.StreamConfig{
			Name: n.names.stream(), Subjects: []string{n.names.ticket("*", "*")}, Retention: jetstream.WorkQueuePolicy,
			MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true,
			MaxAge: usualPace.busy + time.Minute, MaxBytes: 32 << 20,
		})
		if err != nil && !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return nil, err
		}
	} else if !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return consumer, err
	}
	return js.CreateConsumer(ctx, n.names.stream(), jetstream.ConsumerConfig{
		Durable: consumerName, AckPolicy: jetstream.AckExplicitPolicy, AckWait: 2 * n.pace.reply(), MaxAckPending: -1,
	})
}
