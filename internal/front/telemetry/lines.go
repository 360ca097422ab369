package telemetry

import (
	"bytes"
	"io"
	"time"
)

// A lineQueue drops log lines that its writer is too slow for.
type lineQueue struct {
	// A nil line ends the queue.
	lines   chan []byte
	ended   chan struct{}
	dropped func()
}

func newLineQueue(to io.Writer, dropped func()) *lineQueue {
	q := &lineQueue{lines: make(chan []byte, 4096), ended: make(chan struct{}), dropped: dropped}
	go func() {
		defer close(q.ended)
		for line := <-q.lines; line != nil; line = <-q.lines {
			if _, err := to.Write(line); err != nil {
				dropped()
			}
		}
	}()
	return q
}

func (q *lineQueue) Write(line []byte) (int, error) {
	select {
	case q.lines <- bytes.Clone(line):
	default:
		q.dropped()
	}
	return len(line), nil
}

func (q *lineQueue) close(timeout time.Duration) {
	deadline := time.After(timeout)
	select {
	case q.lines <- nil:
	case <-deadline:
		return
	}
	select {
	case <-q.ended:
	case <-deadline:
	}
}
