package stdio

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/host/capture"
)

type output struct {
	from *os.File
	to   io.Writer // may be nil
	kept *capture.Buffer
}

func (s *Streams) openOutput(stream int, to io.Writer, kept *capture.Buffer) error {
	from, err := s.pipe(stream)
	if err == nil {
		s.outputs = append(s.outputs, &output{from: from, to: to, kept: kept})
	}
	return err
}

// finish stops the wait for the end of the pipe. The command may have passed
// the other end to a process outside.
func (o *output) finish() { _ = o.from.SetReadDeadline(time.Now()) }

func (s *Streams) copyOutput(out *output) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := out.from.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil || !s.deliver(out, buffer[:n]) {
			return
		}
	}
	const largestPipe = 1 << 20
	for left := largestPipe; left > 0; {
		n, err := unix.Read(descriptor(out.from), buffer)
		if err != nil || n == 0 || !s.deliver(out, buffer[:n]) {
			return
		}
		left -= n
	}
}

// deliver reports whether more is wanted. When it is not, the pipe is closed
// and the command gets SIGPIPE, as it would with no sandbox.
func (s *Streams) deliver(out *output, data []byte) bool {
	data = s.Admit(data)
	_, _ = out.kept.Write(data)
	if out.to == nil || len(data) == 0 {
		return true
	}
	// A prompt does not wait for a pipe, which may never be read.
	s.lent.RLock()
	if s.terminal != nil && out.from == s.terminal.master {
		defer s.lent.RUnlock()
	} else {
		s.lent.RUnlock()
	}
	if _, err := out.to.Write(data); err != nil {
		_ = out.from.Close()
		return false
	}
	return true
}
