package mcp

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

// lastCalls is how long calls may go on after the end of input. That may be a script
// that has sent all and waits for the answers, or a client's word to shut down.
const lastCalls = 3 * time.Second

func (s *server) serveStdio(in io.Reader, out io.Writer) error {
	screened, pass := io.Pipe()
	lines := &lineWriter{to: out, failed: s.end}
	go func() { _ = pass.CloseWithError(screenLines(in, pass, lines)) }()
	client := newDrainingConn(&sdk.IOTransport{Reader: screened, Writer: lines, MaxLineLength: -1})
	session, err := s.protocol.Connect(context.WithoutCancel(s.life), client, nil)
	if err != nil {
		return err
	}
	// Closing the session would wait for a client that has stopped reading.
	ended := make(chan error, 1)
	go func() { ended <- session.Wait() }()
	select {
	case err = <-ended:
	case <-s.life.Done():
	case <-client.ended:
		client.await(s.life, lastCalls)
		s.endWork()
		client.await(context.WithoutCancel(s.life), time.Second) // for the answers of those that were canceled
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.EPIPE) {
		return nil
	}
	return err
}

// screenLines passes on the lines that are messages, and answers the others itself.
func screenLines(in io.Reader, pass, answers io.Writer) error {
	for r := bufio.NewReaderSize(in, 64<<10); ; {
		m, readErr := readMessage(r, true)
		var err error
		if len(m.data) > 0 || m.oversized {
			if answer := m.screen(); answer != nil {
				_, err = answers.Write(answer)
			} else {
				_, err = pass.Write(append(m.data, '\n'))
			}
		}
		err = errors.Join(readErr, err)
		if errors.Is(err, io.EOF) {
			return io.EOF
		} else if err != nil {
			return err
		}
	}
}

// A lineWriter keeps the SDK's messages and the screen's apart. Each is one Write.
type lineWriter struct {
	mu     sync.Mutex
	to     io.Writer
	failed func()
}

func (w *lineWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, err := w.to.Write(line)
	if err != nil {
		w.failed()
	}
	return n, err
}

func (*lineWriter) Close() error { return nil }
