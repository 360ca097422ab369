package initproc

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"reflect"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A Plan is the boundary that the first process builds. It is carried out as it stands.
type Plan struct {
	Mounts   mounts.Plan
	Landlock landlock.Rules
	// Filter has a listener if Listen is set. Fallback, if there is one, is used
	// when an outer sandbox holds the only listener.
	Filter, Fallback seccomp.Program
	Listen           bool
}

// A Command is what runs inside, which need not be known when the boundary is built.
type Command struct {
	Args, Env []string
	Dir       string
	Instead   []Instead
	// Streams says what stands for standard input, output and error.
	Streams [3]Stream

	Memory   int64
	MaxProcs int
	// Cgroup says that the run's cgroup comes with the command, before the streams.
	Cgroup bool
	// Umask is for a lodger, which does not descend from its caller.
	Umask int
}

// Instead is a variable to set if an overlay cannot be mounted.
type Instead struct{ Overlay, Name, Value string }

// A Stream is the kind of file behind a standard stream.
type Stream uint8

// The kinds of stream.
const (
	Null     Stream = iota
	Passed          // the next of the files that come with the command
	Terminal        // the sandbox's private terminal
)

// An Exit says how the command ended.
type Exit struct {
	Status     unix.WaitStatus
	CPU        time.Duration
	MaxRSS     int64
	OverMemory bool
	OverProcs  bool
}

type kind int64

const (
	// To the first process.
	kindPlan    kind = iota // see sendValue
	kindCaches              // the same; files: the cloned ones
	kindCommand             // the same; files: the streams
	kindStart               //
	kindSignal              // values: the signal, whether to send it to every process
	kindRefresh             // values: placeholder; text: the path
	kindCover               //
	kindWiden               // see sendValue
	kindLodge               // files: the lodger's channel
	kindSocket              // values: the family of a TCP socket to make
	// From it.
	kindFailed    // values: errno; text: what failed
	kindHeld      // see sendValue; files: those of mounts.Held, and its own pidfd
	kindReady     // values: has a listener, has a terminal, skipped an overlay, has sockets; files: see Boundary
	kindRefreshed // values: errno
	kindStopped   //
	kindExited    // values: see Exit
	kindLeft      // the same, while other processes are still there
	kindMade      // values: errno; files: any that were asked for
)

type message struct {
	kind   kind
	values [5]int64
	text   string
	files  []int
}

const (
	headerSize = 6 * 8
	maxText    = 32 << 10
	maxFiles   = 64
)

// A channel is one end of a SOCK_SEQPACKET pair.
type channel struct{ *os.File }

func (c channel) send(m message) error {
	data := binary.NativeEndian.AppendUint64(make([]byte, 0, headerSize), uint64(m.kind))
	for _, value := range m.values {
		data = binary.NativeEndian.AppendUint64(data, uint64(value))
	}
	text := unsafe.Slice(unsafe.StringData(m.text), min(len(m.text), maxText))
	var rights []byte
	if len(m.files) > 0 {
		rights = unix.UnixRights(m.files...)
	}
	return c.use(func(fd int) error {
		_, err := unix.SendmsgBuffers(fd, [][]byte{data, text}, rights, nil, unix.MSG_NOSIGNAL)
		return err
	})
}

// sendValue sends a value as text. One that is too long goes in a file before the others, and values has its size.
func (c channel) sendValue(kind kind, value any, files ...int) error {
	data := encode(make([]byte, 0, 16<<10), reflect.ValueOf(value))
	m := message{kind: kind, text: unsafe.String(&data[0], len(data)), files: files}
	if len(data) > maxText {
		fd, err := unix.MemfdCreate("value", unix.MFD_CLOEXEC)
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), "value")
		defer file.Close()
		if _, err := file.Write(data); err != nil {
			return err
		}
		m = message{kind: kind, values: [5]int64{int64(len(data))}, files: append([]int{fd}, files...)}
	}
	// If the process has gone, what it said last is the reason.
	if err := c.send(m); !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
		return err
	}
	return nil
}

func (c channel) receiveValue(pointer any) (files []int, err error) {
	m, err := c.receive()
	if err != nil {
		return nil, err
	}
	return m.unpack(pointer)
}

// unpack is the other end of sendValue.
func (m message) unpack(pointer any) (files []int, err error) {
	if m.values[0] == 0 {
		decode(m.text, reflect.ValueOf(pointer).Elem())
		return m.files, nil
	} else if len(m.files) == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	file := os.NewFile(uintptr(m.files[0]), "plan")
	defer file.Close()
	data := make([]byte, m.values[0])
	if _, err := file.ReadAt(data, 0); err != nil {
		return nil, err
	}
	decode(unsafe.String(unsafe.SliceData(data), len(data)), reflect.ValueOf(pointer).Elem())
	return m.files[1:], nil
}

func (c channel) receive() (m message, err error) {
	var data []byte
	rights := make([]byte, unix.CmsgSpace(4*maxFiles))
	var n, rightsLen int
	err = c.use(func(fd int) (err error) {
		// Its size first, as a new process pays for each page that it touches.
		if n, _, err = unix.Recvfrom(fd, nil, unix.MSG_PEEK|unix.MSG_TRUNC); err == nil && n > 0 {
			data = make([]byte, n)
			n, rightsLen, _, _, err = unix.Recvmsg(fd, data, rights, unix.MSG_CMSG_CLOEXEC)
		}
		// The peer left with messages unread. What it sent before is still there.
		if errors.Is(err, unix.ECONNRESET) {
			return unix.EINTR
		}
		return err
	})
	if err != nil || n < headerSize {
		return m, errors.Join(err, io.EOF)
	}
	m.kind, m.text = kind(binary.NativeEndian.Uint64(data)), unsafe.String(&data[0], n)[headerSize:]
	for i := range m.values {
		m.values[i] = int64(binary.NativeEndian.Uint64(data[8+8*i:]))
	}
	if controls, _ := unix.ParseSocketControlMessage(rights[:rightsLen]); len(controls) > 0 {
		m.files, err = unix.ParseUnixRights(&controls[0])
	}
	return m, err
}

// use keeps the descriptor from being closed and reused during a call.
func (c channel) use(call func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error
	err = raw.Control(func(fd uintptr) {
		for callErr = call(int(fd)); errors.Is(callErr, unix.EINTR); {
			callErr = call(int(fd))
		}
	})
	if err != nil {
		return err
	}
	return callErr
}

func flag(set bool) int64 {
	if set {
		return 1
	}
	return 0
}

func errnoOf(err error) int64 {
	errno := unix.EINVAL
	if err == nil {
		return 0
	}
	errors.As(err, &errno)
	return int64(errno)
}

func (m message) exit() *Exit {
	v := m.values
	return &Exit{Status: unix.WaitStatus(v[0]), CPU: time.Duration(v[1]), MaxRSS: v[2], OverMemory: v[3] != 0, OverProcs: v[4] != 0}
}
