package local

import (
	"io"
	"os"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// maxLog is how much is kept of what a run's processes write after its command has ended.
const maxLog = 64 << 10

// A log is the end of some outputs.
type log struct {
	reading tally
	mu      sync.Mutex
	data    []byte
}

// follow takes over descriptors that do not block, and reads each to its end.
func (l *log) follow(outputs []int) {
	for _, fd := range outputs {
		done := l.reading.add()
		go func() {
			defer done()
			file := os.NewFile(uintptr(fd), "output")
			defer file.Close()
			_, _ = io.Copy(l, file) // a terminal ends with an error
		}()
	}
}

func (l *log) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.data = append(l.data, data...); len(l.data) > 2*maxLog {
		l.data = append(l.data[:0], l.data[len(l.data)-maxLog-utf8.UTFMax:]...)
	}
	return len(data), nil
}

func (l *log) text() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return capture.FileEnd(string(l.data), maxLog)
}

func backgroundOf(r *cordon.Result, exit initproc.Exit) cordon.Background {
	return cordon.Background{Limit: limitOf(exit), Denials: r.Denials, Connections: r.Connections, Changed: r.Changed, SetAside: r.SetAside}
}

func (s *stay) isOver() bool {
	select {
	case <-s.over:
		return true
	default:
		return false
	}
}

func (s *stay) background() (b cordon.Background) {
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.isOver() {
		b = s.last
		s.log.reading.await(100 * time.Millisecond) // another run may have been given a pipe
	} else {
		b = backgroundOf(s.cell.interim(false), initproc.Exit{})
		b.Running = true
	}
	b.Run, b.Output = s.id, s.log.text()
	return b
}

// stop gives the processes their grace.
func (s *stay) stop() {
	for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGKILL} {
		s.hurry()
		s.evict(signal)
		select {
		case <-s.over:
			return
		case <-time.After(min(s.cell.policy.Limits.Grace, 5*time.Second)):
		}
	}
}
