package protocol

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
)

// Window is how many bytes of a stream may be on their way.
const Window = 256 << 10

// A flow is what one side knows of a stream, in either direction.
type flow struct {
	// The reader's side. It has allowed the writer this many more bytes, and has yet to credit those consumed.
	arrived           bytes.Buffer
	allowed, consumed int64
	ended, closed     bool

	// The writer's side.
	credit int64
	shut   bool
}

func (c *Conn) route(f Frame) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.changed.Broadcast()
	switch s := &c.flows[f.Stream]; f.Kind {
	case KindData:
		s.allowed -= int64(len(f.Body))
		if s.allowed < 0 || s.ended {
			return fmt.Errorf("%w with bytes that were not asked for", ErrGarbled)
		}
		s.arrived.Write(f.Body)
	case KindCredit:
		s.credit = min(s.credit+int64(binary.BigEndian.Uint32(f.Body)), 1<<32)
	case KindEnd:
		s.ended = true
	case KindShut:
		s.shut = true
	}
	return nil
}

// A Reader is the receiving end of a stream.
type Reader struct {
	conn   *Conn
	stream Stream
}

// Reader returns one. Nothing comes until [Reader.Allow] is called.
func (c *Conn) Reader(stream Stream) Reader { return Reader{c, stream} }

// Allow lets the writer get this much further ahead, which is a [Window] at first.
func (r Reader) Allow(more int64) {
	r.conn.mu.Lock()
	r.conn.flows[r.stream].allowed += more
	r.conn.mu.Unlock()
	_ = r.conn.write(Frame{KindCredit, r.stream, binary.BigEndian.AppendUint32(nil, uint32(more))}) // Read sees a failure
}

// isWaiting reports whether the reader has nothing now, and may get more.
func (s *flow) isWaiting() bool { return s.arrived.Len() == 0 && !s.ended && !s.closed }

// Read returns what has arrived even after the conversation has ended.
func (r Reader) Read(data []byte) (int, error) {
	c, s := r.conn, &r.conn.flows[r.stream]
	c.mu.Lock()
	for s.isWaiting() && c.Err() == nil {
		c.changed.Wait()
	}
	n, err := s.arrived.Read(data)
	if err != nil && !s.ended && !s.closed {
		err = c.Err()
	}
	var due int64
	s.consumed += int64(n)
	if s.consumed >= Window/4 && !s.ended {
		due, s.consumed = s.consumed, 0
	}
	c.mu.Unlock()
	if due > 0 {
		r.Allow(due)
	}
	return n, err
}

// Ended reports whether the writer has closed the stream.
func (r Reader) Ended() bool {
	r.conn.mu.Lock()
	defer r.conn.mu.Unlock()
	return r.conn.flows[r.stream].ended
}

// Close makes the other side's writes fail.
func (r Reader) Close() error {
	r.conn.mu.Lock()
	r.conn.flows[r.stream].closed = true
	r.conn.changed.Broadcast()
	r.conn.mu.Unlock()
	return r.conn.write(Frame{Kind: KindShut, Stream: r.stream})
}

// A Writer is the sending end of a stream.
type Writer struct {
	conn   *Conn
	stream Stream
}

// Writer returns one, whose writes wait for the reader.
func (c *Conn) Writer(stream Stream) Writer { return Writer{c, stream} }

func (w Writer) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		var n int
		n, err = w.send(data[written:])
		if err == nil {
			written += n
		}
	}
	return written, err
}

func (w Writer) send(data []byte) (int, error) {
	c, s := w.conn, &w.conn.flows[w.stream]
	c.mu.Lock()
	for s.credit == 0 && !s.shut && c.Err() == nil {
		c.changed.Wait()
	}
	n := int(min(int64(len(data)), s.credit, maxData))
	s.credit -= int64(n)
	c.mu.Unlock()

	// Under this lock, so that no data follows the end.
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	shut := s.shut
	c.mu.Unlock()
	switch {
	case c.Err() != nil:
		return 0, c.Err()
	case shut:
		return 0, io.ErrClosedPipe
	}
	return n, WriteFrame(c.line, Frame{KindData, w.stream, data[:n]})
}

// Close ends the stream, and fails a write that is waiting.
func (w Writer) Close() error {
	w.conn.mu.Lock()
	w.conn.flows[w.stream].shut = true
	w.conn.changed.Broadcast()
	w.conn.mu.Unlock()
	return w.conn.write(Frame{Kind: KindEnd, Stream: w.stream})
}
