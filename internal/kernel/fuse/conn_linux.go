package fuse

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// devicePath is where the kernel offers FUSE.
const devicePath = "/dev/fuse"

// Check says why this process's sandboxes cannot have a file system, if that is plain without trying.
//
// The kernel admits either one user and group, or the sandbox alone. The process outside has to enter too,
// and root's commands can become other users.
func Check() error {
	if unix.Getuid() == 0 {
		return errors.New("FUSE is not used for root")
	}
	if unix.Getuid() != unix.Geteuid() || unix.Getgid() != unix.Getegid() {
		return errors.New("FUSE is not used by a setuid or setgid program")
	}
	if err := unix.Access(devicePath, unix.R_OK|unix.W_OK); err != nil {
		return fmt.Errorf("%s: %w", devicePath, err)
	}
	return nil
}

// OpenDevice must be called in the user namespace that is to mount.
func OpenDevice() (int, error) {
	return unix.Open(devicePath, unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
}

// MountOptions are for a file system that only this process's user and group may enter.
func MountOptions(device int) []string {
	return []string{
		"source=cordon",
		"fd=" + strconv.Itoa(device),
		"rootmode=40000",
		"user_id=" + strconv.Itoa(unix.Getuid()),
		"group_id=" + strconv.Itoa(unix.Getgid()),
	}
}

// A Conn is the server's end of a mounted file system. It is for one goroutine.
type Conn struct {
	device int
	in     [8192]byte // FUSE_MIN_READ_BUFFER
	out    []byte
}

// NewConn returns the connection on a descriptor from [OpenDevice].
func NewConn(device int) *Conn { return &Conn{device: device} }

// Receive returns the next request that needs a reply. If there is none, it waits or fails with EAGAIN.
func (c *Conn) Receive() (Request, error) {
	for {
		n, err := unix.Read(c.device, c.in[:])
		if err != nil {
			return Request{}, err
		}
		var r Request
		r.body = c.in[copy(bytesOf(&r.Header), c.in[:n]):n]
		switch r.Op {
		case forget, batchForget: // the caller keeps its nodes
		case interrupt: // a lookup that a signal cannot fail outside must not fail here
		case initialize:
			c.greet(r.ID)
		case getxattr:
			c.Fail(r.ID, unix.ENODATA)
		case listxattr:
			c.listNoAttributes(r)
		default:
			return r, nil
		}
	}
}

func (c *Conn) greet(id uint64) {
	const readdirplus, parallelLookups, cacheSymlinks = 1 << 13, 1 << 18, 1 << 23
	// The version of Linux 5.16. With no limit for writes the kernel takes a page, which fits the buffer.
	c.Reply(id, bytesOf(&initOut{major: 7, minor: 35, flags: readdirplus | parallelLookups | cacheSymlinks}))
}

func (c *Conn) listNoAttributes(r Request) {
	room := binary.NativeEndian.Uint32(r.body)
	if room == 0 {
		c.Reply(r.ID, make([]byte, 8)) // struct fuse_getxattr_out, with the room that is needed
		return
	}
	c.Reply(r.ID, nil)
}

// send can fail only if the connection has ended, which the next Receive shows.
func (c *Conn) send(id uint64, errno unix.Errno, body []byte) {
	header := replyHeader{errno: -int32(errno), id: id}
	header.size = uint32(int(unsafe.Sizeof(header)) + len(body))
	c.out = append(append(c.out[:0], bytesOf(&header)...), body...)
	_, _ = unix.Write(c.device, c.out)
}

// Fail ends a request with an error, or with bare success for zero.
func (c *Conn) Fail(id uint64, errno unix.Errno) { c.send(id, errno, nil) }

// Reply ends a request that asks for bytes.
func (c *Conn) Reply(id uint64, data []byte) { c.send(id, 0, data) }

// ReplyEntry ends a request that looks up or makes a name.
func (c *Conn) ReplyEntry(id uint64, entry Entry) { c.Reply(id, bytesOf(&entry)) }

// ReplyAttr ends a [Getattr].
func (c *Conn) ReplyAttr(id uint64, entry Entry) {
	c.Reply(id, bytesOf(&attrOut{valid: entry.AttrValid, attr: entry.Attr}))
}

// ReplyOpen ends an [Open] or an [Opendir]. The kernel forgets what it has read of the file.
func (c *Conn) ReplyOpen(id, handle uint64) {
	// A flush at each close would wait for the server, and even SIGKILL does not end that wait.
	const noFlush = 1 << 5
	c.Reply(id, bytesOf(&openOut{handle: handle, flags: noFlush}))
}

// ReplyStatfs ends a [Statfs].
func (c *Conn) ReplyStatfs(id uint64, fs *unix.Statfs_t) {
	c.Reply(id, bytesOf(&statfsOut{
		blocks:       fs.Blocks,
		free:         fs.Bfree,
		available:    fs.Bavail,
		files:        fs.Files,
		freeFiles:    fs.Ffree,
		blockSize:    uint32(fs.Bsize),
		maxName:      uint32(fs.Namelen),
		fragmentSize: uint32(fs.Frsize),
	}))
}
