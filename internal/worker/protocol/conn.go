package protocol

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon-run/cordon/internal/base/bytejson"
)

// ErrSilent means that not even a heartbeat has come for a minute.
var ErrSilent = errors.New("it has gone silent")

const (
	beat        = 5 * time.Second
	missedBeats = 12
)

// A Conn is one side of a conversation. A stream that nobody reads holds up nothing else.
type Conn struct {
	// Messages is closed after the last one, and [Conn.Err] then says why.
	Messages <-chan Message

	line    io.ReadWriteCloser
	life    context.Context
	end     context.CancelCauseFunc
	longest atomic.Int64
	missed  atomic.Int32
	writing sync.Mutex

	mu      sync.Mutex
	changed *sync.Cond
	flows   [streamCount]flow
}

// Options are for one side.
type Options struct {
	// Longest bounds the other side's messages until [Conn.Trust]. Zero means [MaxMessage].
	Longest int64
	// NoTimeout never gives up on a silent side.
	NoTimeout bool
}

// Open takes over a line, and closes it when the conversation ends.
func Open(line io.ReadWriteCloser, o Options) *Conn {
	messages := make(chan Message, 4)
	c := &Conn{Messages: messages, line: line}
	c.changed = sync.NewCond(&c.mu)
	c.life, c.end = context.WithCancelCause(context.Background())
	c.longest.Store(o.Longest)
	if o.Longest == 0 {
		c.Trust()
	}
	go func() {
		c.end(c.listen(messages))
		close(messages)
	}()
	go c.keep(o)
	return c
}

// Trust lets the other side send messages of the full size.
func (c *Conn) Trust() { c.longest.Store(MaxMessage) }

// Context ends with the conversation.
func (c *Conn) Context() context.Context { return c.life }

// Err says why the conversation has ended, or is nil.
func (c *Conn) Err() error { return context.Cause(c.life) }

// Close ends the conversation, and every call that waits on it.
func (c *Conn) Close() { c.end(net.ErrClosed) }

func (c *Conn) listen(messages chan<- Message) error {
	for from := bufio.NewReader(c.line); ; {
		f, err := ReadFrame(heard{from, &c.missed}, c.longest.Load)
		if errors.Is(err, io.EOF) {
			return io.ErrUnexpectedEOF // or a stream's reader would take it for the end
		}
		if err == nil && f.Kind != KindMessage {
			err = c.route(f)
		}
		if err != nil {
			return err
		}
		if f.Kind != KindMessage {
			continue
		}
		var m Message
		if err := bytejson.Unmarshal(f.Body, &m); err != nil {
			return fmt.Errorf("%w with a message that cannot be read", ErrGarbled)
		}
		select {
		case messages <- m:
		case <-c.life.Done():
			return nil
		}
	}
}

// heard takes any byte for a sign of life, as a long message keeps beats back.
type heard struct {
	io.Reader
	missed *atomic.Int32
}

func (h heard) Read(data []byte) (int, error) {
	defer h.missed.Store(0)
	return h.Reader.Read(data)
}

// keep counts ticks and not time, so that this process can be suspended without blaming the other.
func (c *Conn) keep(o Options) {
	ticker := time.NewTicker(beat)
	defer ticker.Stop()
	var beating atomic.Bool
	for c.Err() == nil {
		select {
		case <-c.life.Done():
		case <-ticker.C:
			if !o.NoTimeout && c.missed.Add(1) > missedBeats {
				c.end(ErrSilent)
			} else if beating.CompareAndSwap(false, true) {
				go func() { beating.Store(c.write(Frame{Kind: KindBeat}) != nil) }()
			}
		}
	}
	c.mu.Lock()
	c.changed.Broadcast()
	c.mu.Unlock()
	_ = c.line.Close() // nothing more is to be sent
}

// write does not end the conversation on a failure, as the other side's last words may yet be read.
func (c *Conn) write(f Frame) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if err := c.Err(); err != nil {
		return err
	}
	return WriteFrame(c.line, f)
}

// ErrTooLong means that a message was not sent for its size.
var ErrTooLong = errors.New("the message would be longer than 32 MiB")

// Send sends a message, after all that has been written to the streams.
func (c *Conn) Send(m Message) error {
	body, err := bytejson.Marshal(m)
	if err != nil {
		return err
	}
	if len(body) > MaxMessage {
		return ErrTooLong
	}
	return c.write(Frame{Kind: KindMessage, Body: body})
}
