package streams

import (
	"errors"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/sandboxinit"
)

// An input copies to the command. From a file it can be stopped between reads,
// so that it takes nothing that was meant for the caller's next prompt.
type input struct {
	from io.Reader
	to   *os.File
	// terminal is set when to is the master of the private terminal.
	terminal *terminal
	// unread is the command's end of the pipe, kept to give a file back what was
	// not read of it. It is -1 for other inputs.
	unread  int
	unsent  int
	wake    int
	stopped chan struct{}
}

func (s *Streams) openInput(from io.Reader) error {
	if from == nil || s.Kinds[0] == sandboxinit.Terminal {
		return nil
	}
	var stat unix.Stat_t
	var fs unix.Statfs_t
	if fd := descriptor(from); fd >= 0 && unix.Fstat(fd, &stat) == nil && unix.Fstatfs(fd, &fs) == nil {
		if stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == unix.Mkdev(1, 3) {
			return nil // /dev/null, and the sandbox has its own
		}
		if fs.Type == unix.PIPEFS_MAGIC {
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
	if stat.Mode&unix.S_IFMT == unix.S_IFREG {
		s.input.unread, err = unix.FcntlInt(uintptr(s.Files[0]), unix.F_DUPFD_CLOEXEC, 0)
	}
	return err
}

func (s *Streams) newInput(from io.Reader, to *os.File) error {
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err == nil {
		s.input = &input{from: from, to: to, terminal: s.terminal, unread: -1, wake: wake, stopped: make(chan struct{})}
		if s.Kinds[0] != sandboxinit.Terminal {
			s.input.terminal = nil
		}
	}
	return err
}

func (in *input) start() {
	go func() {
		defer close(in.stopped)
		if fd := descriptor(in.from); fd >= 0 {
			in.copyFile(fd)
		} else {
			_, _ = io.Copy(in.to, in.from) // a command need not read its input
		}
		if in.terminal == nil {
			_ = in.to.Close()
		}
	}()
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
		if inBackground(fd) {
			continue
		}
		n, err := unix.Read(fd, buffer)
		if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || n == 0 {
			return
		}
		if sent, err := in.to.Write(buffer[:n]); err != nil {
			in.unsent = n - sent
			return
		}
	}
}

func (in *input) stop() {
	_, _ = unix.Write(in.wake, []byte{1, 0, 0, 0, 0, 0, 0, 0})
	_ = in.to.SetWriteDeadline(time.Now())
	fd := descriptor(in.from)
	if fd < 0 {
		return // a Read of the caller's cannot be interrupted
	}
	<-in.stopped
	// So that `while read line; do cordon run ...; done <file` sees every line.
	if left, err := unix.IoctlGetInt(in.unread, unix.TIOCINQ); err == nil {
		_, _ = unix.Seek(fd, -int64(left+in.unsent), io.SeekCurrent)
	}
}

func (in *input) close() {
	_ = in.to.Close()
	_ = unix.Close(in.wake)
	if in.unread >= 0 {
		_ = unix.Close(in.unread)
	}
}
