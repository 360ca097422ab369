package opensandboxtest

import (
	"cmp"
	"io"
	"os"
	"time"
)

const spoolPoll = 100 * time.Millisecond

// A spool is a file in the sandbox's /tmp that takes one stream of a command. The real daemon opens
// it by name for each look and goes on from where it stopped, so it misses what a command removes.
type spool struct {
	events *events
	stream string
	// dir is where this host has that /tmp.
	dir, name string

	offset  int64
	line    []byte
	afterCR bool
}

// follow sends the lines until done is closed, and then what is left.
func (s *spool) follow(done <-chan struct{}) {
	for {
		select {
		case <-time.After(spoolPoll):
			s.look()
		case <-done:
			s.look()
			if len(s.line) > 0 {
				s.events.send(s.stream, "text", string(s.line))
			}
			return
		}
	}
}

func (s *spool) look() {
	file, err := os.OpenInRoot(s.dir, s.name)
	if err != nil {
		return
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return
	}
	n, _ := io.Copy(s, io.NewSectionReader(file, s.offset, max(info.Size()-s.offset, 0)))
	s.offset += n
}

// Write sends an event for each line, without its end, which is CR, LF or both.
// An empty line is sent as a newline.
func (s *spool) Write(data []byte) (int, error) {
	for _, c := range data {
		if c != '\r' && c != '\n' {
			s.line = append(s.line, c)
		} else if c == '\r' || !s.afterCR {
			s.events.send(s.stream, "text", cmp.Or(string(s.line), "\n"))
			s.line = s.line[:0]
		}
		s.afterCR = c == '\r'
	}
	return len(data), nil
}
