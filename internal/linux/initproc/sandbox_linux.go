package initproc

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/selfexec"
)

// A Sandbox is the parent's handle on an init process. Call Build, Load, Ready, Start, Exit and Close, in that order.
// If the parent dies, the init process sees its channel close and exits, and the kernel ends the rest.
type Sandbox struct {
	// Stopped gets a value when the command is suspended.
	Stopped chan struct{}
	// Done is closed when all of the command's processes are gone.
	Done chan struct{}
	// Left gets a value if a command in a lasting sandbox ends before its other processes.
	Left chan Exit

	role    role
	channel channel
	// pid is zero once the process is reaped, and in shared namespaces, where it is the holder's child.
	pid int
	// reaping keeps a signal from going to a number that is free again.
	reaping sync.Mutex
	// pidfd is set if the plan has caches.
	pidfd   *os.File
	layers  int
	started bool
	replies chan unix.Errno
	exit    *Exit
}

// Spawn returns an init process in namespaces of its own, which waits for its plan.
func Spawn() (*Sandbox, error) {
	if s := takeEarly(ownNamespaces); s != nil {
		return s, nil
	}
	if s := takeSpare(); s != nil {
		return s, nil
	}
	return SpawnAnew()
}

// SpawnAnew is Spawn that takes no spare.
func SpawnAnew() (*Sandbox, error) { return spawn(ownNamespaces) }

// SpawnWithoutNamespaces returns an init process that leaves out the plan's mounts.
func SpawnWithoutNamespaces() (*Sandbox, error) {
	if s := takeEarly(noNamespaces); s != nil {
		return s, nil
	}
	return spawn(noNamespaces)
}

// spawn starts this binary again. It goes on in this package's init function, in init_linux.go.
func spawn(r role) (*Sandbox, error) {
	process, err := selfexec.Start(processNames[r], r.cloneFlags())
	if err != nil {
		return nil, fmt.Errorf("create namespaces: %w", err)
	}
	return adopt(r, process)
}

// adopt does what a new process needs from outside.
func adopt(r role, process selfexec.Process) (*Sandbox, error) {
	s := sandboxOn(r, process.Channel)
	s.pid = process.PID
	if r != noNamespaces {
		if err := mapIDs(s.pid); err != nil {
			return nil, errors.Join(fmt.Errorf("create namespaces: %w", err), s.Close())
		}
	}
	// When memory runs out the kernel should pick the command, not the user's editor.
	_ = writeProcFile(s.pid, "oom_score_adj", "1000")
	return s, nil
}

// newSandbox also returns the other end of its channel, for the caller to close.
func newSandbox(r role) (s *Sandbox, childEnd int, err error) {
	pair, err := selfexec.NewChannel()
	if err != nil {
		return nil, -1, err
	}
	return sandboxOn(r, pair[0]), pair[1], nil
}

func sandboxOn(r role, socket int) *Sandbox {
	// So that Go's poller does the waiting. A blocked syscall keeps one of few processors from the broker.
	_ = unix.SetNonblock(socket, true) // the descriptor is open
	return &Sandbox{
		Stopped: make(chan struct{}, 1),
		Done:    make(chan struct{}),
		Left:    make(chan Exit, 1),
		role:    r,
		channel: channel{os.NewFile(uintptr(socket), "sandbox")},
		replies: make(chan unix.Errno, 1),
	}
}

// startSelf is spawn for a channel that the caller has, and a process that needs no ID maps.
func startSelf(r role, childEnd int) (pid int, err error) {
	return selfexec.StartOn(childEnd, processNames[r], r.cloneFlags())
}

// PID returns the number of the init process, before Start.
func (s *Sandbox) PID() int { return s.pid }

// Build starts to carry out the plan. [Sandbox.Ready] says how that went.
func (s *Sandbox) Build(plan Plan) error {
	s.layers = len(plan.Mounts.Layers)
	plan.CPUs = selfexec.CallersCPUs()
	return s.channel.sendSetup(&plan)
}

// Descriptors look into a sandbox that is built. The caller closes them. One that the sandbox does not have is -1.
type Descriptors struct {
	// Root is the top of the sandbox's file system.
	Root int
	// Network is a socket for diagnostics.
	Network  int
	Listener seccomp.Listener
	// Terminal is the master of the private terminal.
	Terminal int
	Sockets  netns.Sockets
	// Tripwires leads to their server.
	Tripwires int
	// Layers has the top of each layer of a preview.
	Layers []int
	// SkippedOverlay is set if a tool cache could not be mounted.
	SkippedOverlay bool
}

// Close closes them all, for a sandbox that was never used.
func (d Descriptors) Close() {
	closeAll([]int{d.Root, d.Network, int(d.Listener), d.Terminal, d.Sockets.Names, d.Sockets.Relay, d.Tripwires})
	closeAll(d.Layers)
}

var errEndedEarly = errors.New("the sandbox's first process ended while it was setting up")

// Load says what is to run.
func (s *Sandbox) Load(command Command, files []int) error {
	command.TimerSlack = selfexec.CallersSlack()
	return s.channel.sendSetup(&command, files...)
}

// Ready waits until all is done up to the start of the command.
func (s *Sandbox) Ready() (Descriptors, error) {
	m, received, _ := s.channel.receive()
	switch m := m.(type) {
	case *ready:
		return m.descriptors(received, s.layers)
	case *setupFailed:
		return Descriptors{}, &m.Err
	}
	return Descriptors{}, errEndedEarly
}

// descriptors names the files, which come in the order of the fields.
func (m *ready) descriptors(files []int, layers int) (Descriptors, error) {
	d := Descriptors{Listener: -1, Terminal: -1, Sockets: netns.Sockets{Names: -1, Relay: -1}, Tripwires: -1}
	d.SkippedOverlay = m.SkippedOverlay
	fields := []*int{&d.Root, &d.Network}
	if m.HasListener {
		fields = append(fields, (*int)(&d.Listener))
	}
	if m.HasTerminal {
		fields = append(fields, &d.Terminal)
	}
	if m.HasSockets {
		fields = append(fields, &d.Sockets.Names, &d.Sockets.Relay)
	}
	if m.HasTripwires {
		fields = append(fields, &d.Tripwires)
	}
	if len(files) != len(fields)+layers {
		closeAll(files)
		return Descriptors{}, errEndedEarly
	}
	for i, field := range fields {
		*field = files[i]
	}
	d.Layers = files[len(fields):]
	return d, nil
}

// Start lets the command run.
func (s *Sandbox) Start() {
	_ = s.channel.send(&start{}) // a failure shows as Done with no exit
	go s.listen()
	s.started = true
	if s.role == ownNamespaces {
		replaceSpare(true)
	}
}

func (s *Sandbox) listen() {
	defer close(s.Done)
	for {
		m, _, err := s.channel.receive()
		if err != nil {
			s.reap() // which returns only once its namespace is empty
			return
		}
		switch m := m.(type) {
		case *reply:
			s.replies <- m.Errno
		case *stopped:
			if len(s.Stopped) == 0 {
				s.Stopped <- struct{}{}
			}
		case *commandExited:
			s.Left <- m.Exit
		case *allExited:
			s.exit = &m.Exit
			return
		}
	}
}

// Signal sends a signal to the command's process group, or to all its processes.
func (s *Sandbox) Signal(signal unix.Signal, all bool) {
	s.resume()
	_ = s.channel.send(&sendSignal{Signal: signal, All: all}) // fails once they are gone
}

// resume continues an init process that something outside has stopped.
// It would pass on no signal, and a command that waits for its tripwires could not be killed.
func (s *Sandbox) resume() {
	if !s.reaping.TryLock() {
		return // it has ended
	}
	defer s.reaping.Unlock()
	if s.pid != 0 {
		_ = unix.Kill(s.pid, unix.SIGCONT)
	}
}

// Exit returns how the command ended, once Done is closed.
func (s *Sandbox) Exit() (Exit, error) {
	switch {
	case s.exit != nil:
		return *s.exit, nil
	case s.role == sharedNamespaces:
		return Exit{}, errors.New("a cordon process in the sandbox was killed or stopped, which ended every run's processes")
	}
	return Exit{}, errors.New("the sandbox's first process was killed, and the command with it")
}

// Close ends the sandbox. After Start, wait for Done first.
func (s *Sandbox) Close() error {
	if s.pid != 0 {
		_ = unix.Kill(s.pid, unix.SIGKILL) // not reaped, so the number is still its own
		s.reap()
	}
	// That one is no child of this process, and may be making overlays that the next run will want.
	if s.role == sharedNamespaces && !s.started {
		s.channel.hangUp()
	}
	if s.role == ownNamespaces && s.started {
		replaceSpare(false)
	}
	return s.channel.Close()
}

func (s *Sandbox) reap() {
	s.reaping.Lock()
	defer s.reaping.Unlock()
	for s.pid != 0 {
		if _, err := unix.Wait4(s.pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
			s.pid = 0
		}
	}
}
