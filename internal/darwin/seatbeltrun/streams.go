//go:build unix

package seatbeltrun

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
)

// streams gives the command only pipes. Seatbelt does not judge a descriptor that is already open.
type streams struct {
	*capture.Output
	cmd          cordon.Command
	ours, theirs [3]*os.File
	copying      sync.WaitGroup
	// gone is set when the command is.
	gone atomic.Bool
	// settleInput returns once nothing more goes to the caller's copy of the input.
	settleInput func()
}

func openStreams(cmd cordon.Command, limits cordon.Limits) (s *streams, err error) {
	s = &streams{cmd: cmd, Output: capture.NewOutput(limits)}
	s.theirs[0], s.ours[0], err = os.Pipe()
	if err == nil {
		s.ours[1], s.theirs[1], err = os.Pipe()
	}
	if capture.Merged(cmd) {
		s.theirs[2] = s.theirs[1]
	} else if err == nil {
		s.ours[2], s.theirs[2], err = os.Pipe()
	}
	if err != nil {
		s.close()
	}
	return s, err
}

func closeAll(files [3]*os.File) {
	for _, file := range files {
		_ = file.Close() // it may be nil, or closed already
	}
}

func (s *streams) close() {
	closeAll(s.theirs)
	closeAll(s.ours)
}

// start is for once the command has its ends.
func (s *streams) start() {
	closeAll(s.theirs)
	s.startInput()
	s.copying.Go(func() { s.copyOutput(1, s.cmd.Stdout) })
	if s.ours[2] != nil {
		s.copying.Go(func() { s.copyOutput(2, s.cmd.Stderr) })
	}
}

func (s *streams) copyOutput(stream int, to io.Writer) {
	from, buffer := s.ours[stream], make([]byte, 32<<10)
	defer from.Close() // the command then gets SIGPIPE, as it would with no sandbox
	for {
		n, err := from.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil || !s.deliver(stream, to, buffer[:n]) {
			return
		}
	}
	// Only what is in the pipe now. A process that left the group may hold it open.
	const largestPipe = 1 << 20
	for left := largestPipe; left > 0; {
		n := 0
		control(from, func(fd int) { n, _ = unix.Read(fd, buffer) })
		if n <= 0 || !s.deliver(stream, to, buffer[:n]) {
			return
		}
		left -= n
	}
}

// deliver reports whether more is wanted.
func (s *streams) deliver(stream int, to io.Writer, data []byte) bool {
	data = s.Admit(data)
	_, _ = s.Kept[stream-1].Write(data)
	if to == nil || len(data) == 0 {
		return true
	}
	_, err := to.Write(data)
	return err == nil
}

// drain is for when the command is gone. The channel is closed once the caller's writers have taken all that it wrote.
func (s *streams) drain() <-chan struct{} {
	s.gone.Store(true)
	for _, file := range s.ours {
		_ = file.SetDeadline(time.Now()) // it may be nil, or closed already
	}
	s.settleInput()
	drained := make(chan struct{})
	go func() {
		s.copying.Wait()
		close(drained)
	}()
	return drained
}

// control does without File.Fd, which would make the file a blocking one.
func control(file *os.File, use func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { use(int(fd)) }) // fails only for a closed file
	}
}
