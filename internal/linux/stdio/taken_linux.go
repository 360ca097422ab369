package stdio

import (
	"errors"
	"io"
	"sync"

	"golang.org/x/sys/unix"
)

// taken tells what the command has read of its input from what only lies in its pipe.
type taken struct {
	mu sync.Mutex
	// copy gets what was read. It may be nil.
	copy io.Writer
	// pipe is the command's end, and pending what was last written to it.
	pipe    int
	pending []byte
}

// note adds what has been written since, and returns how many bytes are unread.
func (t *taken) note(written []byte) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	unread, err := unix.IoctlGetInt(t.pipe, unix.TIOCINQ)
	t.pending = append(t.pending, written...)
	if err != nil {
		unread = 0
	}
	read := max(len(t.pending)-unread, 0)
	if t.copy != nil && read > 0 {
		_, _ = t.copy.Write(t.pending[:read]) // a failing copy must not starve the command
	}
	t.pending = append(t.pending[:0], t.pending[read:]...)
	return unread
}

func (t *taken) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = unix.Close(t.pipe)
	t.pipe, t.copy = -1, nil
}

// peekLimit is how much of a pipe is passed on in step with the command's reads.
const peekLimit = 1 << 20

// peekPipe passes a pipe on without taking more from it than the command does,
// so that the rest stays for whoever reads it next. That goes a page at a time,
// so it reports whether there is more, to be copied in bulk.
func (in *input) peekPipe(from int) (more bool) {
	const page = 4096
	to := descriptor(in.to)
	// With one slot, the pipe is writable only when it is empty.
	if _, err := unix.FcntlInt(uintptr(to), unix.F_SETPIPE_SZ, page); err != nil {
		return true
	}
	buffer := make([]byte, 16*page)
	for total := 0; total < peekLimit; {
		if !in.await(from, unix.POLLIN) {
			return false
		}
		shown, err := unix.Tee(from, to, len(buffer), unix.SPLICE_F_NONBLOCK)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || shown == 0 {
			return false
		}
		going := in.await(to, unix.POLLOUT)
		read := int(shown) - in.taken.note(nil)
		if read > 0 && ready(from) {
			n, _ := unix.Read(from, buffer[:read])
			in.taken.noteRead(buffer[:max(n, 0)])
		}
		total += read
		if !going {
			return false
		}
	}
	_, _ = unix.FcntlInt(uintptr(to), unix.F_SETPIPE_SZ, len(buffer))
	return true
}

func (t *taken) noteRead(data []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.copy != nil {
		_, _ = t.copy.Write(data)
	}
}

// await is false if the input was stopped first.
func (in *input) await(fd int, event int16) bool {
	for {
		waiting := []unix.PollFd{{Fd: int32(in.wake), Events: unix.POLLIN}, {Fd: int32(fd), Events: event}}
		if _, err := unix.Poll(waiting, -1); !errors.Is(err, unix.EINTR) {
			return err == nil && waiting[0].Revents == 0
		}
	}
}

func ready(fd int) bool {
	for {
		if n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0); !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
