package tripwire

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/fuse"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A Plan says which calls are trips.
type Plan struct {
	// Filter is the sandbox's seccomp filter. What it sends to the listener has been judged already.
	Filter seccomp.Program
	// Reads are the syscalls that the broker judges.
	Reads []uint32
}

// Processors is the init process's GOMAXPROCS. A thread in a blocked syscall keeps one for a while,
// and the server must not wait for those of the three others: it may be what they wait for.
const Processors = 4

// A Server is the init process's handle on the thread that serves the file system.
type Server struct {
	// These are the other threads' descriptors.
	device, socket, peer int

	apart chan error
	start chan *server
}

// Open starts the thread. Call it before this process has opened anything, as the thread keeps all that is open.
func Open() (*Server, error) {
	device, err := fuse.OpenDevice()
	if err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		_ = unix.Close(device)
		return nil, err
	}
	s := &Server{device: device, socket: pair[0], peer: pair[1], apart: make(chan error), start: make(chan *server)}
	// A timer makes Go open the descriptors of its poller, which it may use on any thread.
	time.AfterFunc(time.Hour, func() {}).Stop()
	runtime.GOMAXPROCS(Processors)
	go s.run()
	if err := <-s.apart; err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) run() {
	runtime.LockOSThread() // never unlocked, so the thread ends with this function
	err := unix.Unshare(unix.CLONE_FILES)
	s.apart <- err
	if err != nil {
		return
	}
	_ = unix.Close(s.peer)
	if started := <-s.start; started != nil {
		started.serve()
	}
}

// Start mounts the file system and serves it. It returns the socket for [NewChannel]. If it fails, call Close.
func (s *Server) Start(plan Plan, view mounts.Plan) (_ *mounts.Tripwires, socket int, err error) {
	if err := unix.SetsockoptInt(s.peer, unix.SOL_SOCKET, unix.SO_PASSCRED, 1); err != nil {
		return nil, -1, err
	}
	tripwires, err := mounts.MountTripwires(view, s.device)
	if err != nil {
		return nil, -1, err
	}
	_ = unix.Close(s.device)
	_ = unix.Close(s.socket)
	s.start <- newServer(s.device, s.socket, plan, tripwires)
	return tripwires, s.peer, nil
}

// Close is for a server that was not started.
func (s *Server) Close() {
	close(s.start)
	for _, fd := range []int{s.device, s.socket, s.peer} {
		_ = unix.Close(fd)
	}
}
