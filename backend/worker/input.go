package worker

import (
	"context"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// An input sends the command's input ahead of its reading. A regular file gets back what was not read.
type input struct {
	from io.Reader
	to   protocol.Writer
	// polled is from, if a read of it can be called off.
	polled  io.ReadCloser
	regular *os.File
	cancel  context.CancelFunc
	done    chan struct{}

	mu   sync.Mutex
	copy io.Writer
	// held is the end of what has been read, which may yet be given back.
	held             []byte
	read             int64
	started, stopped bool
}

// maxHeld is more than can be on its way to the command.
const maxHeld = 2 << 20

func openInput(conn *protocol.Conn, cmd cordon.Command) *input {
	ctx, cancel := context.WithCancel(context.Background())
	in := &input{
		from:   cmd.Stdin,
		to:     conn.Writer(protocol.Stdin),
		copy:   cmd.InputCopy,
		cancel: cancel,
		done:   make(chan struct{}),
	}
	file, _ := cmd.Stdin.(*os.File)
	if file == nil {
		return in
	}
	in.polled = stoppable(ctx, file)
	if in.polled != nil {
		in.from = in.polled
	}
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && in.polled != nil {
		in.regular = file
	} else if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if term.IsTerminal(int(fd)) {
				in.copy = nil
			}
		})
	}
	return in
}

func (in *input) start() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.started = in.from != nil && !in.stopped
	if !in.started {
		return
	}
	go func() {
		defer close(in.done)
		defer in.to.Close()
		_, _ = io.Copy(in, struct{ io.Reader }{in.from}) // a command need not read its input
	}()
}

// Write keeps account of what has been read, and sends it.
func (in *input) Write(data []byte) (int, error) {
	in.mu.Lock()
	in.read += int64(len(data))
	in.held = append(in.held, data...)
	if in.regular == nil {
		in.release(len(in.held))
	} else if len(in.held) > 2*maxHeld {
		in.release(len(in.held) - maxHeld)
	}
	in.mu.Unlock()
	return in.to.Write(data)
}

func (in *input) release(n int) {
	if in.copy != nil && n > 0 {
		_, _ = in.copy.Write(in.held[:n]) // it is only a record
	}
	in.held = in.held[:copy(in.held, in.held[n:])]
}

// stop is told how much the command read, or -1.
func (in *input) stop(taken int64) {
	in.mu.Lock()
	started, again := in.started, in.stopped
	in.stopped = true
	in.mu.Unlock()
	if again {
		return
	}
	// A Read of the caller's cannot be interrupted.
	in.cancel()
	if in.polled != nil {
		if started {
			select {
			case <-in.done:
			case <-time.After(time.Second): // it is stuck on a worker that does not read, and will take no more
			}
		}
		_ = in.polled.Close()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	keep := len(in.held)
	// So that `while read line; do cordon run ...; done <file` sees every line.
	if unread := min(in.read-taken, int64(keep)); in.regular != nil && taken >= 0 && unread > 0 {
		if _, err := in.regular.Seek(-unread, io.SeekCurrent); err == nil {
			keep -= int(unread)
		}
	}
	in.release(keep)
	in.copy = nil
}
