package stdio

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// An input copies to the command. From a file it can be stopped between reads,
// so that it takes nothing that was meant for the caller's next prompt.
type input struct {
	from io.Reader
	to   *os.File
	// terminal is set when to is the master of the private terminal.
	terminal *terminal
	lent     *sync.RWMutex
	// taken is nil for input from a terminal, and piped is set for a pipe.
	taken   *taken
	piped   bool
	writing sync.Mutex
	unsent  int
	wake    int
	stopped chan struct{}
}

func (s *Streams) openInput(from io.Reader, copyTo io.Writer) error {
	if from == nil || s.Kinds[0] == initproc.Terminal {
		return nil
	}
	var stat unix.Stat_t
	var fs unix.Statfs_t
	if fd := descriptor(from); fd >= 0 && unix.Fstat(fd, &stat) == nil && unix.Fstatfs(fd, &fs) == nil {
		if stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == unix.Mkdev(1, 3) {
			return nil // /dev/null, and the sandbox has its own
		}
		if fs.Type == unix.PIPEFS_MAGIC && copyTo == nil {
			return s.pass(0, fd)
		}
	}
	to, err := s.pipe(0)
	if err != nil {
		return err
	}
	if err := s.newInput(from, to); err != nil {
		return errors.Join(err, to.Close())
	}
	if !isTerminal(from) {
		s.input.taken, s.input.piped = &taken{copy: copyTo}, stat.Mode&unix.S_IFMT == unix.S_IFIFO
		s.input.taken.pipe, err = unix.FcntlInt(uintptr(s.Files[0]), unix.F_DUPFD_CLOEXEC, 0)
	}
	return err
}

func (s *Streams) newInput(from io.Reader, to *os.File) error {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err == nil {
		s.input = &input{from: from, to: to, terminal: s.terminal, lent: &s.lent, wake: wake, stopped: make(chan struct{})}
		if s.Kinds[0] != initproc.Terminal {
			s.input.terminal = nil
		}
	}
	return err
}

func (in *input) start() {
	go func() {
		defer close(in.stopped)
		if fd := descriptor(in.from); fd < 0 {
			_, _ = io.Copy(in, in.from) // a command need not read its input
		} else if !in.piped || in.peekPipe(fd) {
			in.copyFile(fd)
		}
		if in.terminal == nil {
			_ = in.to.Close()
		}
	}()
}

// Write sends to the command, and keeps account of it.
func (in *input) Write(data []byte) (int, error) {
	if in.taken == nil {
		return in.to.Write(data)
	}
	in.writing.Lock()
	defer in.writing.Unlock()
	n, err := in.to.Write(data)
	in.taken.note(data[:n])
	return n, err
}

// read takes nothing that was typed for a prompt.
func (in *input) read(fd int, buffer []byte) (int, error) {
	in.lent.RLock()
	defer in.lent.RUnlock()
	if inBackground(fd) || !ready(fd) {
		return 0, unix.EAGAIN
	}
	return unix.Read(fd, buffer)
}

func (in *input) copyFile(fd int) {
	buffer := make([]byte, 32<<10)
	for {
		waiting := []unix.PollFd{{Fd: int32(in.wake), Events: unix.POLLIN}, {Fd: int32(fd), Events: unix.POLLIN}}
		timeout := -1
		if inBackground(fd) {
			// A read would stop this process, and no signal says when that changes.
			waiting, timeout = waiting[:1], 100
		} else if in.terminal != nil {
			in.terminal.makeRaw()
		}
		if n, err := unix.Poll(waiting, timeout); err != nil || n == 0 {
			continue
		}
		if waiting[0].Revents != 0 {
			return
		}
		n, err := in.read(fd, buffer)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return
		}
		if sent, err := in.Write(buffer[:n]); err != nil {
			in.unsent = n - sent
			return
		}
	}
}

func (in *input) stop() {
	_, _ = unix.Write(in.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	_ = in.to.SetWriteDeadline(time.Now())
	// A Read of the caller's cannot be interrupted.
	fd := descriptor(in.from)
	if fd >= 0 {
		<-in.stopped
	}
	if in.taken == nil {
		return
	}
	in.writing.Lock()
	defer in.writing.Unlock()
	// So that `while read line; do cordon run ...; done <file` sees every line.
	_, _ = unix.Seek(fd, -int64(in.taken.note(nil)+in.unsent), io.SeekCurrent)
	in.taken.close()
}

func (in *input) close() {
	_ = in.to.Close()
	_ = unix.Close(in.wake)
	if in.taken != nil {
		in.taken.close()
	}
}
