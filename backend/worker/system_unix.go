//go:build unix

package worker

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

func signalName(signal os.Signal) string {
	number, _ := signal.(unix.Signal)
	return unix.SignalName(number)
}

func signalNamed(name string) os.Signal {
	if number := unix.SignalNum(name); number != 0 {
		return number
	}
	return nil
}

// stoppable returns a reader that gives up between reads when ctx ends, and so
// takes nothing that was typed for the caller's next prompt. It is nil if it cannot be had.
func stoppable(ctx context.Context, file *os.File) io.ReadCloser {
	raw, err := file.SyscallConn()
	if err != nil {
		return nil
	}
	woken, wake, err := os.Pipe()
	if err != nil {
		return nil
	}
	context.AfterFunc(ctx, func() { _ = wake.Close() })
	return polled{raw.Control, woken}
}

type polled struct {
	control func(func(fd uintptr)) error
	woken   *os.File
}

func (p polled) Close() error { return p.woken.Close() }

func (p polled) Read(data []byte) (n int, err error) {
	if closed := p.control(func(fd uintptr) { n, err = p.read(int(fd), data) }); closed != nil {
		return 0, closed
	}
	return n, err
}

func (p polled) read(fd int, data []byte) (int, error) {
	for {
		waiting := []unix.PollFd{
			{Fd: int32(p.woken.Fd()), Events: unix.POLLIN},
			{Fd: int32(fd), Events: unix.POLLIN},
		}
		timeout := -1
		if inBackground(fd) {
			// A read would stop this process, and no signal says when that changes.
			waiting, timeout = waiting[:1], 100
		}
		if n, err := unix.Poll(waiting, timeout); err != nil || n == 0 {
			continue
		}
		if waiting[0].Revents != 0 {
			return 0, io.EOF
		}
		if inBackground(fd) {
			continue
		}
		if n, err := unix.Read(fd, data); n > 0 {
			return n, nil
		} else if !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			return 0, io.EOF
		}
	}
}

func inBackground(fd int) bool {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && group != 0 && group != own
}
