package initproc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A packet is the number of the message's type, the size of its body, and the body.
// A body that is too long for a packet goes in a memfd, before the other descriptors.
const (
	headerSize = 2 * 8
	maxBody    = 32 << 10
	maxFiles   = 64
)

// A channel is one end of a SOCK_SEQPACKET pair.
type channel struct{ *os.File }

// send sends a message with copies of some descriptors.
func (c channel) send(m message, files ...int) error {
	value := reflect.ValueOf(m)
	number := slices.IndexFunc(messageTypes[:], func(known message) bool { return reflect.TypeOf(known) == value.Type() })
	packet := encode(make([]byte, headerSize, expectedSize(m)), value.Elem())
	body := packet[headerSize:]
	binary.NativeEndian.PutUint64(packet, uint64(number))
	binary.NativeEndian.PutUint64(packet[8:], uint64(len(body)))
	if len(body) > maxBody {
		fd, err := unix.MemfdCreate("message", unix.MFD_CLOEXEC)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), "message")
		defer file.Close()
		if _, err := file.Write(body); err != nil {
			return err
		}
		packet = packet[:headerSize]
		files = append([]int{fd}, files...)
	}
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(files...)
	}
	return c.use(syscall.RawConn.Write, func(fd int) error {
		return unix.Sendmsg(fd, packet, rights, nil, unix.MSG_NOSIGNAL)
	})
}

// expectedSize spares the large messages from being copied as they grow.
func expectedSize(m message) int {
	switch m.(type) {
	case *Plan, *Command:
		return 16 << 10
	}
	return 128
}

// sendSetup is send for a step of the set-up. If the process has gone, its last message says why.
func (c channel) sendSetup(m message, files ...int) error {
	err := c.send(m, files...)
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return nil
	}
	return err
}

// receive returns the next message, and descriptors for the caller to close.
func (c channel) receive() (message, []int, error) {
	packet, files, err := c.receivePacket()
	if err != nil || len(packet) < headerSize {
		return nil, nil, errors.Join(err, io.EOF)
	}
	number := binary.NativeEndian.Uint64(packet)
	if number >= uint64(len(messageTypes)) {
		return nil, nil, io.EOF // the channel is also the process's stderr, so this is the text of a crash
	}
	body := packet[headerSize:]
	if size := binary.NativeEndian.Uint64(packet[8:]); size > maxBody {
		if len(files) == 0 {
			return nil, nil, io.ErrUnexpectedEOF
		}
		file := os.NewFile(uintptr(files[0]), "message")
		defer file.Close()
		files = files[1:]
		body = make([]byte, size)
		if _, err := file.ReadAt(body, 0); err != nil {
			return nil, nil, err
		}
	}
	value := reflect.New(reflect.TypeOf(messageTypes[number]).Elem())
	decode(unsafe.String(unsafe.SliceData(body), len(body)), value.Elem())
	return value.Interface(), files, nil
}

func (c channel) receivePacket() (packet []byte, files []int, err error) {
	rights := make([]byte, unix.CmsgSpace(4*maxFiles))
	var size, rightsSize int
	err = c.use(syscall.RawConn.Read, func(fd int) (err error) {
		// Its size first, as a new process pays for each page that it touches.
		size, _, err = unix.Recvfrom(fd, nil, unix.MSG_PEEK|unix.MSG_TRUNC)
		if err == nil && size > 0 {
			packet = make([]byte, size)
			size, rightsSize, _, _, err = unix.Recvmsg(fd, packet, rights, unix.MSG_CMSG_CLOEXEC)
		}
		// The peer left with messages unread. What it sent before is still there.
		if errors.Is(err, unix.ECONNRESET) {
			return unix.EINTR
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	if controls, _ := unix.ParseSocketControlMessage(rights[:rightsSize]); len(controls) > 0 {
		files, err = unix.ParseUnixRights(&controls[0])
	}
	return packet[:size], files, err
}

// hangUp has the peer read the end, and gives it a moment to exit.
func (c channel) hangUp() {
	const timeoutMS = 1000
	_ = c.use(syscall.RawConn.Write, func(fd int) error {
		_ = unix.Shutdown(fd, unix.SHUT_WR) // it is a connected socket
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(fd)}}, timeoutMS)
		return err
	})
}

// use keeps the descriptor from being closed and reused during a call, which it repeats after EINTR.
// await says what an end that does not block has to wait for.
func (c channel) use(await func(syscall.RawConn, func(uintptr) bool) error, call func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error
	err = await(raw, func(fd uintptr) (done bool) {
		callErr = call(int(fd))
		for errors.Is(callErr, unix.EINTR) {
			callErr = call(int(fd))
		}
		return !errors.Is(callErr, unix.EAGAIN)
	})
	if err != nil {
		return err
	}
	return callErr
}

func unexpected(m message) error { return fmt.Errorf("unexpected message %T", m) }

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
