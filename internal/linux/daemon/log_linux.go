package daemon

import (
	"io"
	"os"
	"sync"
	"unicode/utf8"

	"github.com/cordon-run/cordon/internal/host/capture"
)

// maxLog is how much is kept of what a run's processes write after its command has ended.
const maxLog = 64 << 10

// An outputLog is the end of a background run's output.
type outputLog struct {
	readers counter
	mu      sync.Mutex
	data    []byte
}

// follow takes over descriptors that do not block, and reads each to its end.
func (l *outputLog) follow(outputs []int) {
	for _, fd := range outputs {
		done := l.readers.add()
		go func() {
			defer done()
			file := os.NewFile(uintptr(fd), "output")
			defer file.Close()
			_, _ = io.Copy(l, file) // a terminal ends with an error
		}()
	}
}

func (l *outputLog) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.data = append(l.data, data...)
	if len(l.data) > 2*maxLog {
		l.data = append(l.data[:0], l.data[len(l.data)-maxLog-utf8.UTFMax:]...)
	}
	return len(data), nil
}

func (l *outputLog) text() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return capture.FileEnd(string(l.data), maxLog)
}
