// Package ipc sends values and descriptors between two of Cordon's own processes.
package ipc

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/bytejson"
)

const (
	maxValue = 64 << 20
	maxFiles = 8
)

// A Conn carries values of one type. Any number may send at once, and one may receive.
type Conn[T any] struct {
	*net.UnixConn
	sending sync.Mutex
}

// Over takes over a unix stream socket.
func Over[T any](socket *os.File) (*Conn[T], error) {
	conn, err := Adopt(socket)
	if err != nil {
		return nil, err
	}
	return &Conn[T]{UnixConn: conn}, nil
}

// inDir names the socket by a descriptor, as its path may be longer than an address.
func inDir(dir string, use func(address string) error) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/socket", file.Fd()))
}

// Listen makes the socket of a directory. Closing it leaves the file.
func Listen(dir string) (listener *net.UnixListener, err error) {
	err = inDir(dir, func(address string) error {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: address})
		if err == nil {
			listener.SetUnlinkOnClose(false)
		}
		return err
	})
	return listener, err
}

// Dial connects to the socket of a directory.
func Dial[T any](ctx context.Context, dir string) (c *Conn[T], err error) {
	err = inDir(dir, func(address string) error {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", address)
		if err == nil {
			c = &Conn[T]{UnixConn: conn.(*net.UnixConn)}
		}
		return err
	})
	return c, err
}

// Knock connects to the socket of a directory and hangs up, so that the first Receive there gets [io.EOF].
// It never waits, and takes a tenth of the time that a process needs for its first Dial and Send.
func Knock(dir string) {
	parent, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(parent)
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(socket)
	_ = unix.Connect(socket, &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/socket", parent)})
}

// Peer returns who is at the other end. For a failure that is nobody.
func (c *Conn[T]) Peer() unix.Ucred {
	peer := unix.Ucred{Uid: ^uint32(0)}
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if found, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				peer = *found
			}
		})
	}
	return peer
}

// Send sends a value with copies of some descriptors.
func (c *Conn[T]) Send(value T, files ...int) error {
	data, err := bytejson.Marshal(value)
	if err != nil {
		return err
	}
	var rights []byte
	if len(files) > 0 {
		rights = unix.UnixRights(files...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	if _, _, err := c.WriteMsgUnix(binary.BigEndian.AppendUint32(nil, uint32(len(data))), rights, nil); err != nil {
		return err
	}
	_, err = c.Write(data)
	return err
}

// Receive returns the next value, and descriptors for the caller to close.
func (c *Conn[T]) Receive() (value T, files []int, err error) {
	header, rights := make([]byte, 4), make([]byte, unix.CmsgSpace(4*maxFiles))
	n, rightsLen, _, _, err := c.ReadMsgUnix(header, rights)
	if err != nil {
		return value, nil, err
	}
	if controls, _ := unix.ParseSocketControlMessage(rights[:rightsLen]); len(controls) > 0 {
		files, _ = unix.ParseUnixRights(&controls[0])
	}
	data, err := c.readBody(header, n)
	if err == nil {
		err = bytejson.Unmarshal(data, &value)
	}
	if err != nil {
		Close(files)
		return value, nil, err
	}
	return value, files, nil
}

// readBody reads the rest of a message, of whose header some bytes have been read.
func (c *Conn[T]) readBody(header []byte, read int) ([]byte, error) {
	if _, err := io.ReadFull(c, header[read:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(header)
	if size > maxValue {
		return nil, errors.New("the message is too long")
	}
	data := make([]byte, size)
	_, err := io.ReadFull(c, data)
	return data, err
}

// Close closes descriptors.
func Close(files []int) {
	for _, fd := range files {
		_ = unix.Close(fd)
	}
}
