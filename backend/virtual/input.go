package virtual

import (
	"context"
	"io"
	"os"
	"sync"
	"time"
)

// input reads no more than the command asks for, and never keeps it waiting past the end of the run.
type input struct {
	alive context.Context
	from  io.Reader

	mu       sync.Mutex
	changed  *sync.Cond
	deadline time.Time
	reading  bool
	unread   []byte
	err      error
}

func newInput(alive context.Context, from io.Reader) *input {
	in := &input{alive: alive, from: from}
	in.changed = sync.NewCond(&in.mu)
	context.AfterFunc(alive, func() { in.update(func() {}) })
	return in
}

func (in *input) Read(data []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for ; len(data) > 0; in.changed.Wait() {
		switch {
		case in.alive.Err() != nil:
			return 0, in.alive.Err()
		case len(in.unread) > 0:
			n := copy(data, in.unread)
			in.unread = in.unread[n:]
			return n, nil
		case in.err != nil:
			return 0, in.err
		case !in.deadline.IsZero() && !time.Now().Before(in.deadline):
			return 0, os.ErrDeadlineExceeded
		case !in.reading:
			in.reading = true
			go in.fill(make([]byte, min(len(data), 64<<10)))
		}
	}
	return 0, nil
}

func (in *input) fill(data []byte) {
	n, err := in.from.Read(data)
	in.update(func() { in.unread, in.err, in.reading = data[:n], err, false })
}

func (in *input) update(change func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	change()
	in.changed.Broadcast()
}

// Close does nothing. gbash reads ahead from an input that lacks it or SetReadDeadline.
func (*input) Close() error { return nil }

// SetReadDeadline is for read -t.
func (in *input) SetReadDeadline(at time.Time) error {
	in.update(func() { in.deadline = at })
	if time.Until(at) > 0 {
		time.AfterFunc(time.Until(at), func() { in.update(func() {}) })
	}
	return nil
}
