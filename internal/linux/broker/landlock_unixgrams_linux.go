package broker

import (
	"encoding/binary"
	"errors"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// A unix datagram socket of the command's is shut for sending, like one for UDP, and the broker sends from a twin.
// This twin lasts as long as the socket, so that a receiver can answer:
//
//   - Of a socket with a path, the twin has the same path as its name. Its file is removed to make way for the socket's.
//   - Of one with an abstract name, the twin has another. What is sent there goes to the socket.
//
// A connected socket takes only what its peer sends. So the kernel connects it to the peer's twin, and the broker
// remembers the peer.

// UnixDatagrams returns the rule that has the broker make such a socket. It must come before [seccomp.NoUnixDatagrams].
func UnixDatagrams() []seccomp.Rule {
	isDatagram := seccomp.Masked(1, socketTypeMask, unix.SOCK_DGRAM)
	return []seccomp.Rule{notify.Rule(unix.SYS_SOCKET, seccomp.Is(0, unix.AF_UNIX), isDatagram)}
}

// A twin sends for a unix datagram socket.
type twin struct {
	fd    int
	inode uint32
	// file is an O_PATH descriptor for its removed file, or -1.
	file int
	// peer is nil unless the socket is connected.
	peer *receiver
}

func newTwin() (*twin, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if err := errors.Join(unix.Shutdown(fd, unix.SHUT_RD), unix.Fstat(fd, &stat)); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	return &twin{fd: fd, inode: uint32(stat.Ino), file: -1}, nil
}

func (t *twin) close() {
	t.peer.close()
	_ = unix.Close(t.file) // it may be -1
	_ = unix.Close(t.fd)
}

// A receiver is a socket that the command may send to.
type receiver struct {
	// file is an O_PATH descriptor for the file that was judged, or -1 for an abstract name.
	file int
	// own is the inode of the socket, if it is this run's.
	own uint64
}

func (to *receiver) close() {
	if to != nil {
		_ = unix.Close(to.file) // it may be -1
	}
}

// unixDatagramSocket returns nil unless the call is on one.
func (s *sockets) unixDatagramSocket(r *request) *keptSocket {
	if len(s.twins) == 0 {
		return nil
	}
	kept := s.kept[socketOf(r)]
	if kept == nil || kept.twin == nil {
		return nil
	}
	return kept
}

// abstractName returns "" for a socket with a path, or with no name.
func abstractName(socket int) string {
	own := nameOf(socket).unixName()
	if !isAbstract(own) {
		return ""
	}
	return own
}

// twinsAbstractName first has the kernel pick one, if the socket has an abstract name.
func (k *keptSocket) twinsAbstractName() string {
	if abstractName(k.fd) == "" {
		return ""
	}
	_ = unixAddress("").pass(unix.SYS_BIND, k.twin.fd) // it does nothing the second time
	return abstractName(k.twin.fd)
}

// bindWithTwin binds a socket to a path that the policy allows.
func (n *landlockNetwork) bindWithTwin(r *request, socket *keptSocket, path string) answer {
	mode := r.Caller().ApplyUmask(0o777)
	if !r.mayActFor() {
		return answered
	}
	dir, err := paths.OpenDir(paths.Parent(path))
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(dir)
	// If this fails, the socket's own bind says why.
	if n.bindFile(socket.twin.fd, path, 0o600) == nil {
		name := filepath.Base(path)
		socket.twin.file, _ = unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		_ = unix.Unlinkat(dir, name, 0)
	}
	return answerFor(n.bindFile(socket.fd, path, mode))
}

// findReceiver judges the broker's copy of an address. The caller closes the result.
func (n *landlockNetwork) findReceiver(r *request, to address) (*receiver, error) {
	name := to.unixName()
	if name == "" {
		return nil, unix.EINVAL
	}
	if isAbstract(name) {
		return n.findAbstract(name)
	}
	file, err := n.connector.openSocketFile(n.connector.resolve(r, name, true))
	if err != nil {
		return nil, err
	}
	return &receiver{file: file}, nil
}

// findAbstract takes only the run's datagram sockets. A socket of another type can have the name of one of the host's.
func (n *landlockNetwork) findAbstract(name string) (*receiver, error) {
	for _, inode := range n.sockets.twins {
		kept := n.sockets.kept[inode]
		if abstractName(kept.fd) == name || abstractName(kept.twin.fd) == name {
			return &receiver{file: -1, own: inode}, nil
		}
	}
	return nil, unix.ECONNREFUSED
}

// addressOf returns an address that cannot lead elsewhere: the broker holds the file, or the socket with the name.
func (n *landlockNetwork) addressOf(to *receiver) (address, error) {
	if to.file >= 0 {
		return unixAddress(notify.FDPath(to.file)), nil
	}
	kept := n.sockets.kept[to.own]
	if kept == nil || kept.twin == nil {
		return nil, unix.ECONNREFUSED
	}
	return nameOf(kept.fd), nil
}

// sourceOf returns the address from which a receiver's answers come.
func (n *landlockNetwork) sourceOf(to *receiver) (address, error) {
	if to.file < 0 {
		return unixAddress(n.sockets.kept[to.own].twinsAbstractName()), nil
	}
	var stat unix.Stat_t
	if err := unix.Fstat(to.file, &stat); err != nil {
		return nil, err
	}
	bound, _ := n.connector.diag.Bound()
	for _, socket := range bound {
		kept := n.sockets.kept[uint64(socket.Socket)]
		if kept == nil || socket.Inode != uint32(stat.Ino) {
			continue
		}
		if kept.twin != nil && kept.twin.file >= 0 {
			return unixAddress(notify.FDPath(kept.twin.file)), nil
		}
	}
	return n.addressOf(to)
}

func (n *landlockNetwork) finishUnixConnect(r *request, to address) answer {
	n.sockets.dropClosed() // a receiver that the command has closed must refuse
	socket := n.sockets.unixDatagramSocket(r)
	if socket == nil {
		return answer(unix.EBADF)
	}
	return answerFor(n.connectDatagrams(r, socket, to))
}

func (n *landlockNetwork) connectDatagrams(r *request, socket *keptSocket, to address) error {
	if !r.mayActFor() {
		return unix.EINTR
	}
	var peer *receiver
	if to.family() != unix.AF_UNSPEC {
		var err error
		peer, err = n.findReceiver(r, to)
		if err == nil {
			to, err = n.sourceOf(peer)
		}
		if err != nil {
			peer.close()
			return err
		}
	}
	if errno := to.pass(unix.SYS_CONNECT, socket.fd); errno != 0 {
		peer.close()
		return errno
	}
	socket.twin.peer.close()
	socket.twin.peer = peer
	return nil
}

// sendUnix copies one of the call's datagrams, judges the copy, and sends it. It never waits.
func (n *landlockNetwork) sendUnix(r *request, socket *keptSocket, index int) (size int, _ error) {
	message, err := r.Message(index)
	if err != nil {
		return 0, err
	}
	to := socket.twin.peer
	if len(message.To) > 0 {
		to, err = n.findReceiver(r, message.To)
		defer to.close()
	} else if to == nil {
		err = unix.ENOTCONN
	}
	if err != nil {
		return 0, err
	}
	at, err := n.addressOf(to)
	if err != nil {
		return 0, err
	}
	files, err := borrowRights(r.Caller(), message.Control)
	defer closeAll(files)
	if err != nil {
		return 0, err
	}
	if !r.mayActFor() {
		return 0, unix.EINTR
	}
	socket.twinsAbstractName()
	return len(message.Data), at.send(socket.twin.fd, message.Data, files)
}

// borrowRights returns copies of the descriptors that a message passes.
// Its credentials are left out, as the broker may have the right to claim any.
func borrowRights(caller notify.Thread, control []byte) (files []int, _ error) {
	const maxFiles = 253 // SCM_MAX_FD
	messages, err := unix.ParseSocketControlMessage(control)
	if err != nil {
		return nil, unix.EINVAL
	}
	for _, message := range messages {
		if message.Header.Level != unix.SOL_SOCKET || message.Header.Type != unix.SCM_RIGHTS {
			continue
		}
		for numbers := message.Data; len(numbers) >= 4; numbers = numbers[4:] {
			if len(files) == maxFiles {
				return files, unix.EINVAL
			}
			file, err := caller.Borrow(int(int32(binary.NativeEndian.Uint32(numbers))))
			if err != nil {
				return files, err
			}
			files = append(files, file)
		}
	}
	return files, nil
}

func closeAll(files []int) {
	for _, file := range files {
		_ = unix.Close(file)
	}
}

// finishUnixSend waits for a receiver's full queue as the kernel would. since is when the call came.
func (n *landlockNetwork) finishUnixSend(r *request, since time.Time) answer {
	n.sockets.dropClosed() // a receiver that the command has closed must refuse
	socket := n.sockets.unixDatagramSocket(r)
	if socket == nil {
		return answer(unix.EBADF)
	}
	outcome := sendMessages(r, func(index int) (int, error) { return n.sendUnix(r, socket, index) })
	if outcome != answer(unix.EAGAIN) {
		return outcome
	}
	if !waitsForRoom(r, socket.fd, since) {
		inode := socketOf(r)
		n.shortly(func() { n.sockets.wakeWriters(inode) })
		return outcome
	}
	call := r.Call
	n.shortly(func() {
		if n.connector.listener.Waiting(call.ID) {
			n.connector.server.serve(call, func(r *request) answer { return n.finishUnixSend(r, since) })
		}
	})
	return answered
}

func waitsForRoom(r *request, socket int, since time.Time) bool {
	_, flags := r.Messages()
	status, err := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0)
	if err != nil || status&unix.O_NONBLOCK != 0 || flags&unix.MSG_DONTWAIT != 0 {
		return false
	}
	timeout, err := unix.GetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO)
	if err != nil {
		return false
	}
	return timeout.Nano() == 0 || time.Since(since) < time.Duration(timeout.Nano())
}

// shortly runs a job between two calls, once a receiver has had time to read.
func (n *landlockNetwork) shortly(job func()) {
	const pause = 2 * time.Millisecond
	tasks := n.connector.tasks
	tasks.start(func() {
		time.Sleep(pause)
		tasks.post(job)
	})
}

// wakeWriters makes an edge-triggered epoll report the socket as writable, which setting its buffer's size does.
func (s *sockets) wakeWriters(inode uint64) {
	if kept := s.kept[inode]; kept != nil {
		size := socketOption(kept.fd, unix.SO_SNDBUF) / 2 // the kernel doubles it
		_ = unix.SetsockoptInt(kept.fd, unix.SOL_SOCKET, unix.SO_SNDBUF, size)
	}
}
