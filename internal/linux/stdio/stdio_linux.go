package stdio

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// Streams are the three standard streams of one run.
type Streams struct {
	// Kinds and Files are for the sandbox's plan.
	Kinds [3]initproc.Stream
	Files []int
	*capture.Output

	outputs  []*output
	input    *input
	terminal *terminal

	copying sync.WaitGroup
	// lent is held by a prompt, and shared by whatever uses the user's terminal.
	lent sync.RWMutex
}

// Open makes the pipes for a command. The limits have their defaults filled in.
func Open(cmd cordon.Command, limits cordon.Limits) (*Streams, error) {
	s := &Streams{Output: capture.NewOutput(limits)}
	if cmd.Terminal {
		s.chooseTerminal(cmd)
	}
	err := s.openInput(cmd.Stdin, cmd.InputCopy)
	if err == nil && s.Kinds[1] != initproc.Terminal {
		err = s.openOutput(1, cmd.Stdout, s.Kept[0])
	}
	switch {
	case err != nil || s.Kinds[2] == initproc.Terminal:
	case capture.Merged(cmd):
		err = s.pass(2, s.Files[len(s.Files)-1])
	default:
		err = s.openOutput(2, cmd.Stderr, s.Kept[1])
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// pass gives the command a copy of fd as one of its streams.
func (s *Streams) pass(stream, fd int) error {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		s.Kinds[stream], s.Files = initproc.Passed, append(s.Files, own)
	}
	return err
}

// pipe gives the command one end of a pipe and returns the other, which does
// not block a thread. The command's end does, as programs expect.
func (s *Streams) pipe(stream int) (*os.File, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	ours, theirs := ends[0], ends[1]
	if stream == 0 {
		ours, theirs = theirs, ours
	}
	s.Kinds[stream], s.Files = initproc.Passed, append(s.Files, theirs)
	_ = unix.SetNonblock(ours, true) // the descriptor is open
	return os.NewFile(uintptr(ours), "pipe"), nil
}

// descriptor returns the file behind a stream, or -1. File.Fd would switch it
// to blocking mode.
func descriptor(stream any) int {
	fd := -1
	if file, ok := stream.(*os.File); ok && file != nil {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(own uintptr) { fd = int(own) })
		}
	}
	return fd
}

// Attach takes over once the sandbox has the files. master is its terminal, or -1.
func (s *Streams) Attach(master int) error {
	s.closeFiles()
	if master < 0 {
		return nil
	}
	return s.attachTerminal(master)
}

func (s *Streams) closeFiles() {
	for _, fd := range s.Files {
		_ = unix.Close(fd)
	}
	s.Files = nil
}

// Start begins to copy.
func (s *Streams) Start() {
	if s.terminal != nil {
		s.terminal.start()
	}
	if s.input != nil {
		s.input.start()
	}
	for _, out := range s.outputs {
		s.copying.Go(func() { s.copyOutput(out) })
	}
}

// Drain is called when the command is gone. The channel is closed once the
// caller's writers have taken all that it wrote.
func (s *Streams) Drain() <-chan struct{} {
	if s.input != nil {
		s.input.stop()
	}
	for _, out := range s.outputs {
		out.finish()
	}
	drained := make(chan struct{})
	go func() {
		s.copying.Wait()
		close(drained)
	}()
	return drained
}

// Finish gives the terminal back and puts the captured output in a result.
func (s *Streams) Finish(result *cordon.Result) {
	if s.terminal != nil {
		s.terminal.stop()
	}
	s.Fill(result)
}

// Close releases every descriptor.
func (s *Streams) Close() error {
	s.closeFiles()
	if s.input != nil {
		s.input.close()
	}
	for _, out := range s.outputs {
		_ = out.from.Close() // closed already if its reader went away
	}
	return nil
}

// Outputs returns the descriptors that are read for the command's output, until Close.
func (s *Streams) Outputs() (fds []int) {
	for _, out := range s.outputs {
		if fd := descriptor(out.from); fd >= 0 {
			fds = append(fds, fd)
		}
	}
	return fds
}
