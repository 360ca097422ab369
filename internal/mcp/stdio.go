package mcp

import (
	"bufio"
	"errors"
	"io"
	"sync"
	"syscall"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func (s *server) serveStdio(in io.Reader, out io.Writer) error {
	screened, pass := io.Pipe()
	lines := &lineWriter{to: out, failed: s.end}
	go func() { _ = pass.CloseWithError(screenLines(in, pass, lines)) }()
	session, err := s.protocol.Connect(s.life, &sdk.IOTransport{Reader: screened, Writer: lines, MaxLineLength: -1}, nil)
	if err != nil {
		return err
	}
	// Closing the session would wait for a client that has stopped reading.
	ended := make(chan error, 1)
	go func() { ended <- session.Wait() }()
	select {
	case err = <-ended:
	case <-s.life.Done():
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
		if err = errors.Join(readErr, err); errors.Is(err, io.EOF) {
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
