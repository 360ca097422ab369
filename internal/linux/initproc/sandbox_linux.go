package initproc

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A Sandbox is the parent's handle on a first process. If the parent dies, that
// process sees its channel close and exits, and the kernel ends the rest.
type Sandbox struct {
	// Stopped gets a value when the command is suspended.
	Stopped chan struct{}
	// Done is closed when all of the command's processes are gone.
	Done chan struct{}
	// Left gets a value if the command of a lodger ends before its other processes.
	Left chan Exit
	// Ahead is what came with [BuildSpare], if the boundary was built before its run. The caller owns it.
	Ahead Ahead

	// pid is zero for a lodger, which is no child of this process.
	pid    int
	lodger bool
	// alone is set if it has namespaces of its own.
	alone, started bool
	// pidfd is set if its plan has caches.
	pidfd     *os.File
	layers    int
	channel   channel
	refreshed chan unix.Errno
	exit      *Exit
}

// A Boundary holds the descriptors of a sandbox that is built. The caller
// closes them. One that the sandbox does not have is -1.
type Boundary struct {
	// Root is the top of the sandbox's file system.
	Root     int
	Network  int // a sockdiag.Conn
	Sockets  netns.Sockets
	Listener seccomp.Listener
	// Terminal is the master of the private terminal.
	Terminal       int
	SkippedOverlay bool
	// Layers is [mounts.View.Layers].
	Layers []int
}

// Close closes them all, for a boundary that was never used.
func (b Boundary) Close() {
	closeAll(append([]int{b.Root, b.Network, b.Sockets.Names, b.Sockets.Relay, int(b.Listener), b.Terminal}, b.Layers...))
}

// A SetupError is a step of the plan that the host did not allow.
type SetupError struct {
	Text  string
	Errno unix.Errno
}

func (e *SetupError) Error() string { return e.Text }
func (e *SetupError) Unwrap() error { return e.Errno }

var errEndedEarly = errors.New("the sandbox's first process ended while it was setting up")

// Build starts to carry out the plan. [Sandbox.Ready] says how that went.
func (s *Sandbox) Build(plan Plan) error {
	s.layers = len(plan.Mounts.Layers)
	return s.channel.sendValue(kindPlan, plan)
}

// Ready does all else up to the start of the command.
func (s *Sandbox) Ready(command Command, streams []int) (Boundary, error) {
	if err := s.channel.sendValue(kindCommand, command, streams...); err != nil {
		return Boundary{}, err
	}
	m, err := s.channel.receive()
	if err == nil && m.kind == kindFailed {
		return Boundary{}, &SetupError{Text: m.text, Errno: unix.Errno(m.values[0])}
	}
	if err != nil || m.kind != kindReady || int64(len(m.files)-s.layers) != 2+m.values[0]+m.values[1]+2*m.values[3] {
		return Boundary{}, errEndedEarly
	}
	next := func(has int64) (fd int) {
		if has == 0 {
			return -1
		}
		fd, m.files = m.files[0], m.files[1:]
		return fd
	}
	b := Boundary{
		Root: next(1), Network: next(1), Listener: seccomp.Listener(next(m.values[0])), Terminal: next(m.values[1]),
		Sockets: netns.Sockets{Names: next(m.values[3]), Relay: next(m.values[3])}, SkippedOverlay: m.values[2] != 0,
	}
	b.Layers = m.files
	return b, nil
}

// Start lets the command run.
func (s *Sandbox) Start() {
	_ = s.channel.send(message{kind: kindStart}) // a failure shows as Done with no exit
	go s.listen()
	if s.started = true; s.alone {
		replaceSpare(true)
	}
}

func (s *Sandbox) listen() {
	defer close(s.Done)
	for {
		m, err := s.channel.receive()
		switch {
		case err != nil:
			// The first process is only reaped once its namespace is empty.
			s.reap()
			return
		case m.kind == kindRefreshed:
			s.refreshed <- unix.Errno(m.values[0])
		case m.kind == kindStopped && len(s.Stopped) == 0:
			s.Stopped <- struct{}{}
		case m.kind == kindLeft:
			s.Left <- *m.exit()
		case m.kind == kindExited:
			s.exit = m.exit()
			return
		}
	}
}

// Exit returns how the command ended, once Done is closed.
func (s *Sandbox) Exit() (Exit, error) {
	switch {
	case s.exit == nil && s.lodger:
		return Exit{}, errors.New("a cordon process in the sandbox was killed or stopped, which ended every run's processes")
	case s.exit == nil:
		return Exit{}, errors.New("the sandbox's first process was killed, and the command with it")
	}
	return *s.exit, nil
}

// Signal sends a signal to the command's process group, or to all its processes.
func (s *Sandbox) Signal(signal unix.Signal, all bool) {
	_ = s.channel.send(message{kind: kindSignal, values: [5]int64{int64(signal), flag(all)}}) // fails once they are gone
}

// Rebind is [mounts.View.Refresh] for a writable path. Like Cover, it is for
// one goroutine at a time.
func (s *Sandbox) Rebind(path string, placeholder bool) error {
	return s.ask(message{kind: kindRefresh, values: [5]int64{flag(placeholder)}, text: path})
}

// Cover is [mounts.View.Cover], which the first process also calls by itself.
func (s *Sandbox) Cover() { _ = s.ask(message{kind: kindCover}) }

// Widen is [mounts.View.Widen].
func (s *Sandbox) Widen(widening mounts.Widening) error {
	return s.await(s.channel.sendValue(kindWiden, widening))
}

func (s *Sandbox) ask(m message) error { return s.await(s.channel.send(m)) }

func (s *Sandbox) await(sendErr error) error {
	if sendErr != nil {
		return sendErr
	}
	select {
	case errno := <-s.refreshed:
		if errno != 0 {
			return errno
		}
		return nil
	case <-s.Done:
		return unix.ESRCH
	}
}

// Close ends the sandbox. After Start, wait for Done first.
func (s *Sandbox) Close() error {
	if s.pid != 0 {
		_ = unix.Kill(s.pid, unix.SIGKILL) // not reaped, so the number is still its own
		s.reap()
	}
	if s.alone && s.started {
		replaceSpare(false)
	}
	return s.channel.Close()
}

func (s *Sandbox) reap() {
	for s.pid != 0 {
		if _, err := unix.Wait4(s.pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			s.pid = 0
		}
	}
}

// Process returns the number of the first process, before Start.
func (s *Sandbox) Process() int { return s.pid }
