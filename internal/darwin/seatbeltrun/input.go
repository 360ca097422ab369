//go:build unix

package seatbeltrun

import (
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// An input is the command's end of the caller's input.
type input struct {
	*streams
	mu     sync.Mutex
	copyTo io.Writer
}

func (s *streams) startInput() {
	in, from := &input{streams: s, copyTo: s.cmd.InputCopy}, s.cmd.Stdin
	if file, ok := from.(*os.File); ok {
		control(file, func(fd int) {
			if term.IsTerminal(fd) {
				in.copyTo = nil
			}
		})
		from = &stoppable{file, s}
	}
	s.settleInput = func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.copyTo = nil
	}
	go func() {
		defer s.ours[0].Close()
		if from != nil {
			_, _ = io.Copy(in, from) // a command need not read its input
		}
	}()
}

func (in *input) Write(data []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	n, err := in.ours[0].Write(data)
	if in.copyTo != nil {
		_, _ = in.copyTo.Write(data[:n]) // a failing copy must not starve the command
	}
	return n, err
}

// A stoppable leaves no read behind that would take what is typed for the caller's next prompt.
type stoppable struct {
	file    *os.File
	streams *streams
}

func (s *stoppable) Read(data []byte) (int, error) {
	for !s.streams.gone.Load() {
		ready := true // a closed file fails in Read
		control(s.file, func(fd int) { ready = readable(fd) })
		if ready && !s.streams.gone.Load() {
			return s.file.Read(data)
		}
	}
	return 0, io.EOF
}

// readable waits a moment. It selects, as poll does not work on macOS's devices.
func readable(fd int) bool {
	const moment, setSize = 25 * time.Millisecond, 1024
	own, _ := unix.Getpgid(0)
	if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && group != 0 && group != own {
		time.Sleep(moment) // in the background a read would stop this process
		return false
	}
	if fd >= setSize {
		return true
	}
	var set unix.FdSet
	set.Set(fd)
	wait := unix.NsecToTimeval(int64(moment))
	n, _ := unix.Select(fd+1, &set, nil, nil, &wait)
	return n > 0
}
