package fleet

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

const (
	// window is how many bytes a writer may be ahead of the reader.
	window    = 512 << 10
	maxPacket = 64 << 10

	// A line gives up after so many ticks without a packet: while it has a way to send,
	// and while it has none. Together they are under the minute of the protocol that it carries.
	silentTicks  = 40
	offlineTicks = 180
)

var errSilent = errors.New("the other end has gone silent")

// A line is a reliable stream of bytes over packets that can be lost, repeated or reordered.
// It has no clock and sends nothing: its driver calls arrive, tick and next.
type line struct {
	// wake says that next may have something.
	wake chan struct{}

	mu      sync.Mutex
	changed *sync.Cond

	// unacked starts at acked, and has been sent up to sent. The other end has read taken.
	unacked            bytes.Buffer
	acked, sent, taken uint64
	// unread ends at received. The other end has been told that told have been read.
	unread         bytes.Buffer
	received, told uint64

	// gap is set while bytes are known to be missing, and asking when it is time to say so.
	gap, asking bool
	// due says that a packet must go, even with no bytes.
	due                      bool
	silent, offline, lingers int
	closed                   bool
	// err is set once the line is over.
	err error
}

func newLine() *line {
	l := &line{wake: make(chan struct{}, 1)}
	l.changed = sync.NewCond(&l.mu)
	return l
}

func (l *line) stir() {
	l.changed.Broadcast()
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *line) written() uint64 { return l.acked + uint64(l.unacked.Len()) }
func (l *line) read() uint64    { return l.received - uint64(l.unread.Len()) }

// Read returns what has arrived even after the line is over.
func (l *line) Read(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.unread.Len() == 0 && !l.closed && l.err == nil {
		l.changed.Wait()
	}
	switch {
	case l.closed:
		return 0, io.ErrClosedPipe
	case l.unread.Len() == 0:
		return 0, l.err
	}
	n, _ := l.unread.Read(data)
	if l.read()-l.told >= window/4 {
		l.due = true
		l.stir()
	}
	return n, nil
}

func (l *line) Write(data []byte) (n int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for n < len(data) {
		if l.closed || l.err != nil {
			return n, io.ErrClosedPipe
		}
		if room := min(int(l.taken+window-l.written()), len(data)-n); room > 0 {
			l.unacked.Write(data[n : n+room])
			n += room
			l.stir()
		} else {
			l.changed.Wait()
		}
	}
	return n, nil
}

// Close returns at once. What has been written is still delivered, unless the other end closes too.
func (l *line) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		l.closed, l.due = true, true
		l.stir()
	}
	return nil
}

func (l *line) arrive(raw []byte) {
	p, ok := decode(raw)
	l.mu.Lock()
	defer l.mu.Unlock()
	impossible := p.read > p.received || p.received > l.written()
	if !ok || impossible || l.err != nil {
		return
	}
	defer l.stir()
	l.silent, l.offline, l.taken = 0, 0, max(l.taken, p.read)
	if p.received > l.acked {
		l.unacked.Next(int(p.received - l.acked))
		l.acked, l.sent = p.received, max(l.sent, p.received)
	}
	if p.flags&flagGap != 0 && p.received == l.acked {
		l.sent = l.acked
	}
	// NATS keeps order, so what comes early follows a loss, and will be sent again with it.
	end := p.offset + uint64(len(p.data))
	if p.offset > l.received {
		l.gap = true
	} else if end > l.received && end <= l.read()+window {
		l.unread.Write(p.data[l.received-p.offset:])
		l.received, l.gap = end, false
	}
	if p.flags&flagEnd != 0 && (l.closed || end == l.received) {
		l.err, l.due = io.EOF, true
	}
}

// tick counts ticks and not time, so that this process can be suspended without blaming the other.
func (l *line) tick(online bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.due, l.asking, l.gap = true, l.gap, false
	if !online {
		l.offline++
	} else {
		l.silent++
		if l.closed {
			l.lingers++
		}
	}
	if l.err == nil && (max(l.silent, l.lingers) > silentTicks || l.offline > offlineTicks) {
		l.err = errSilent
		l.stir()
	}
}

// next returns a packet to send, or nil, and whether the line is over.
func (l *line) next() (raw []byte, over bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := packet{offset: l.sent, received: l.received, read: l.read()}
	over = l.err != nil
	if over {
		p.offset = l.written() // so that an end with bytes missing is not taken for a clean one
	} else {
		p.data = l.unacked.Bytes()[l.sent-l.acked:]
		p.data = p.data[:min(len(p.data), maxPacket)]
		l.sent += uint64(len(p.data))
	}
	if len(p.data) == 0 && !l.due {
		return nil, over
	}
	if l.asking {
		p.flags |= flagGap
	}
	if over || l.closed && l.sent == l.written() {
		p.flags |= flagEnd
	}
	l.due, l.asking, l.told = false, false, p.read
	return p.encode(), over
}
