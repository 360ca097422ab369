package tripwire

import (
	"errors"
	"io"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A Kind says what a call has touched.
type Kind uint32

// The kinds of trip.
const (
	// AtCover fails whatever the answer is.
	AtCover Kind = iota + 1
	// AtGate goes on whatever the answer is.
	AtGate
	// AtRoot is for a call that examines the root directory. It too goes on.
	AtRoot
	// MaskOpened and MaskExamined need [Channel.ReturnFile] to succeed. They come with no syscall.
	MaskOpened
	MaskExamined
	// withdrawn says that the caller of an earlier trip was killed.
	withdrawn
)

// A Trip is a call that has touched a tripwire, and waits for an answer.
type Trip struct {
	seccomp.Call
	Kind Kind
	// Mask is an index into the plan's masked files.
	Mask uint32
	// WantsTemp asks for the directory behind [TempGate], as the answer to an allowed call.
	WantsTemp bool
}

// An answer of zero leaves the reply to the server.
type answer struct {
	id    uint64
	errno unix.Errno
}

// A Channel is the broker's end of the socket to the server. It is for one goroutine at a time.
type Channel struct {
	socket  int
	waiting map[uint64]bool
}

// NewChannel takes the socket that [Server.Start] returned.
func NewChannel(socket int) *Channel { return &Channel{socket: socket, waiting: map[uint64]bool{}} }

// Receive returns the next trip. It fails with EAGAIN if there is none, and with [io.EOF] once the server has ended.
func (c *Channel) Receive() (Trip, error) {
	for {
		var trip Trip
		control, err := receive(c.socket, bytesOf(&trip))
		if errors.Is(err, io.EOF) {
			clear(c.waiting)
		}
		if err != nil {
			return Trip{}, err
		}
		if trip.Kind == withdrawn {
			delete(c.waiting, trip.ID)
			continue
		}
		// The kernel has put the thread's number in this PID namespace there.
		sender, err := unix.ParseUnixCredentials(&control)
		if err != nil {
			c.Continue(trip.ID)
			continue
		}
		trip.Thread = sender.Pid
		c.waiting[trip.ID] = true
		return trip, nil
	}
}

// Waiting reports whether a trip's caller is not known to have been killed.
func (c *Channel) Waiting(id uint64) bool { return c.waiting[id] }

// Continue lets the call end as it would at a plain cover.
func (c *Channel) Continue(id uint64) { c.send(answer{id: id}, nil) }

// Return fails the call with errno.
func (c *Channel) Return(id uint64, errno unix.Errno) { c.send(answer{id, errno}, nil) }

// ReturnFile shows a file in place of a masked one, or answers [Trip.WantsTemp].
func (c *Channel) ReturnFile(id uint64, fd int) { c.send(answer{id: id}, unix.UnixRights(fd)) }

// send can fail only if the server has ended.
func (c *Channel) send(a answer, control []byte) {
	delete(c.waiting, a.id)
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Sendmsg(c.socket, bytesOf(&a), control, nil, unix.MSG_NOSIGNAL)
	}
}

// receive reads one message without waiting, and returns its first control message.
func receive(socket int, message []byte) (control unix.SocketControlMessage, err error) {
	buffer := make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	n, size, _, _, err := unix.Recvmsg(socket, message, buffer, unix.MSG_DONTWAIT|unix.MSG_CMSG_CLOEXEC)
	if errors.Is(err, unix.EAGAIN) {
		return control, err
	}
	if err != nil || n != len(message) {
		return control, io.EOF
	}
	if size > 0 {
		control.Header, control.Data, _, _ = unix.ParseOneSocketControlMessage(buffer[:size]) // the kernel wrote it
	}
	return control, nil
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
