package tripwire

import (
	"cmp"
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/fuse"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// A server replies to the kernel. It must never use a path that leads to a request.
type server struct {
	conn     *fuse.Conn
	device   int
	blocking bool
	tree     *tree
	capacity unix.Statfs_t
	callers  *callers
	trips    trips
	temp     ownTemp
}

func newServer(device, socket int, plan Plan, tripwires *mounts.Tripwires) *server {
	return &server{
		conn:     fuse.NewConn(device),
		device:   device,
		tree:     newTree(tripwires.Nodes),
		capacity: tripwires.Capacity,
		callers:  newCallers(plan),
		trips:    trips{socket: socket, user: uint32(os.Getuid()), group: uint32(os.Getgid())},
		temp:     ownTemp{dir: noFile},
	}
}

// serve returns if the file system is gone.
func (s *server) serve() {
	for {
		// With nothing to come from the broker, the read itself waits, which spares each request a poll.
		idle := s.trips.idle()
		if !idle && !s.poll() {
			continue
		}
		s.setBlocking(idle)
		r, err := s.conn.Receive()
		if errors.Is(err, unix.ENODEV) {
			return
		}
		if err == nil {
			s.handle(r)
		}
	}
}

// poll takes what the broker has sent, and reports whether the kernel has a request.
func (s *server) poll() bool {
	polled := []unix.PollFd{{Fd: int32(s.device), Events: unix.POLLIN}, s.trips.pollFD()}
	_, err := unix.Poll(polled, s.trips.timeout())
	if err != nil && !errors.Is(err, unix.EINTR) {
		unix.Exit(1) // a command has lowered this process's limits, and must not go on with no server
	}
	if polled[1].Revents != 0 {
		s.exchange()
	}
	s.releaseDying()
	return polled[0].Revents != 0
}

func (s *server) setBlocking(blocking bool) {
	if s.blocking != blocking {
		s.blocking = blocking
		_ = unix.SetNonblock(s.device, !blocking) // the descriptor is open
	}
}

func (s *server) handle(r fuse.Request) {
	n := s.tree.find(r.Node)
	if n == nil {
		s.handleDecoy(r)
		return
	}
	switch r.Op {
	case fuse.Lookup:
		s.lookUp(r, n)
	case fuse.Getattr:
		s.examine(r, n)
	case fuse.Open, fuse.Opendir:
		s.open(r, n)
	case fuse.Access:
		s.access(r, n)
	case fuse.Readlink:
		s.conn.Reply(r.ID, []byte(n.link))
	case fuse.Readdirplus:
		offset, size := r.Span()
		s.conn.Reply(r.ID, n.list(offset, size, s.callers.isOwn(r.Thread)))
	case fuse.Read:
		s.read(r)
	case fuse.Release:
		s.temp.openMasks--
		_ = unix.Close(int(r.Handle()))
		s.conn.Fail(r.ID, 0)
	case fuse.Releasedir:
		s.conn.Fail(r.ID, 0)
	case fuse.Statfs:
		s.conn.ReplyStatfs(r.ID, &s.capacity)
	case fuse.Mkdir, fuse.Mknod, fuse.Symlink, fuse.Unlink, fuse.Rmdir:
		s.change(r, n)
	default:
		s.conn.Fail(r.ID, unix.ENOSYS) // and the kernel does not ask again
	}
}

func (s *server) handleDecoy(r fuse.Request) {
	switch r.Op {
	case fuse.Lookup, fuse.Getattr, fuse.Opendir, fuse.Access:
		s.failAfterTrip(r, unix.ENOENT)
	default:
		s.conn.Fail(r.ID, unix.ENOSYS)
	}
}

func (s *server) lookUp(r fuse.Request, dir *node) {
	name, _ := r.Names()
	n := dir.child(name)
	switch {
	case n != nil && n.role == mounts.Gate:
		s.passGate(r, n)
	case n != nil:
		s.conn.ReplyEntry(r.ID, n.entry())
	case dir.role == mounts.Cover && s.callers.isReading(r.Thread):
		s.conn.ReplyEntry(r.ID, s.tree.newDecoy())
	case dir.isHostsRoot():
		s.conn.ReplyEntry(r.ID, fuse.Entry{NameValid: fuse.Forever}) // with no node, the kernel remembers that it is absent
	default:
		s.conn.Fail(r.ID, unix.ENOENT)
	}
}

// passGate never fails the lookup, or the kernel would drop the mount on the gate.
func (s *server) passGate(r fuse.Request, gate *node) {
	pass := func(_ unix.Errno, tempDir int) {
		s.temp.keep(tempDir)
		s.conn.ReplyEntry(r.ID, gate.entry())
	}
	isTemp := "/"+gate.name == TempGate
	call, ok := s.callers.read(r.Thread)
	if !ok || isTemp && s.temp.has(call) {
		pass(0, noFile)
		return
	}
	s.report(r, Trip{Call: call, Kind: AtGate, WantsTemp: isTemp && s.temp.dir == noFile}, pass)
}

// failAfterTrip fails a request with the broker's error, or else with usual.
func (s *server) failAfterTrip(r fuse.Request, usual unix.Errno) {
	fail := func(errno unix.Errno, _ int) { s.conn.Fail(r.ID, cmp.Or(errno, usual)) }
	call, ok := s.callers.read(r.Thread)
	if !ok {
		fail(0, noFile)
		return
	}
	s.report(r, Trip{Call: call, Kind: AtCover}, fail)
}

func (s *server) examine(r fuse.Request, n *node) {
	if n.role == mounts.Mask && s.callers.isCommand(r.Thread) {
		s.examineMask(r, n)
		return
	}
	if n.isHostsRoot() {
		s.examineRoot(r, n)
		return
	}
	s.conn.ReplyAttr(r.ID, n.entry())
}

func (s *server) examineRoot(r fuse.Request, root *node) {
	describe := func(unix.Errno, int) { s.conn.ReplyAttr(r.ID, root.entry()) }
	call, ok := s.callers.syscallOf(r.Thread)
	if !ok {
		describe(0, noFile)
		return
	}
	s.report(r, Trip{Call: call, Kind: AtRoot}, describe)
}

func (s *server) open(r fuse.Request, n *node) {
	switch {
	case n.role == mounts.Mask && s.callers.isCommand(r.Thread):
		s.openMask(r, n)
	case r.Op == fuse.Opendir && (n.permits(unix.R_OK) || s.callers.isOwn(r.Thread)):
		s.conn.ReplyOpen(r.ID, 0)
	default:
		s.failAfterTrip(r, unix.EACCES)
	}
}

func (s *server) access(r fuse.Request, n *node) {
	if n.permits(r.Mode()) {
		s.conn.Fail(r.ID, 0)
		return
	}
	s.failAfterTrip(r, unix.EACCES)
}

// change makes or removes a mount point. Commands have only read-only mounts.
func (s *server) change(r fuse.Request, dir *node) {
	if !s.callers.isOwn(r.Thread) {
		s.conn.Fail(r.ID, unix.EROFS)
		return
	}
	name, target := r.Names()
	var mode uint32
	switch r.Op {
	case fuse.Mkdir:
		mode = unix.S_IFDIR | r.Mode()
	case fuse.Mknod:
		mode = r.Mode()
	case fuse.Symlink:
		mode = unix.S_IFLNK | 0o777
	default:
		s.remove(r, dir, name)
		return
	}
	s.conn.ReplyEntry(r.ID, s.tree.add(dir, name, mode, target).entry())
}

func (s *server) remove(r fuse.Request, dir *node, name string) {
	if n := dir.child(name); n != nil && len(n.children) > 0 {
		s.conn.Fail(r.ID, unix.ENOTEMPTY)
		return
	}
	dir.remove(name)
	s.conn.Fail(r.ID, 0)
}
