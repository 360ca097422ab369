package worker

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// A child is the transport to a process of this program's own.
type child struct {
	state string
	// env tells the process what it is.
	env []string

	mu      sync.Mutex
	process *process
	closed  bool
}

// A process gets one end of a new line over control for each conversation, and ends when control does.
type process struct {
	*os.Process
	control *net.UnixConn
	gone    chan struct{}
}

func newChild(state string, forTenants bool) (transport, error) {
	c := &child{state: state, env: []string{childMark}}
	if forTenants {
		c.env = append(c.env, tenantsMark)
	}
	return c, nil
}

func socketPair(kind int) (ours *net.UnixConn, theirs *os.File, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	theirs = os.NewFile(uintptr(pair[1]), name)
	ours, err = ipc.Adopt(os.NewFile(uintptr(pair[0]), name))
	if err != nil {
		return nil, nil, errors.Join(err, theirs.Close())
	}
	return ours, theirs, nil
}

// running starts the process if there is none.
func (c *child) running() (*process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, net.ErrClosed
	}
	if c.process != nil {
		return c.process, nil
	}
	control, theirs, err := socketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	// A session of its own keeps it from the terminal's signals.
	cmd := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        append([]string{childName, c.state}, os.Args[:min(len(os.Args), 1)]...),
		Env:         c.env,
		Dir:         "/",
		ExtraFiles:  []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, control.Close())
	}
	p := &process{cmd.Process, control, make(chan struct{})}
	go func() {
		_ = cmd.Wait() // its conversations tell of a crash
		c.drop(p)
		close(p.gone)
	}()
	c.process = p
	return p, nil
}

// drop leaves it to the next request to start another.
func (c *child) drop(p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == p {
		c.process = nil
	}
	_, _ = p.Kill(), p.control.Close() // either may have happened
}

func (c *child) dial(ctx context.Context, _ protocol.Hello) (io.ReadWriteCloser, func(), error) {
	p, err := c.running()
	if err != nil {
		return nil, nil, err
	}
	ours, theirs, err := socketPair(unix.SOCK_STREAM)
	if err != nil {
		return nil, nil, err
	}
	defer theirs.Close()
	deadline, _ := ctx.Deadline()
	_ = p.control.SetWriteDeadline(deadline)
	// If this fails the line ends at once, as it does when the child dies a moment later.
	_, _, _ = p.control.WriteMsgUnix([]byte{0}, unix.UnixRights(int(theirs.Fd())), nil)
	return ours, func() { c.drop(p) }, nil
}

func (c *child) close() {
	c.mu.Lock()
	p := c.process
	c.closed = true
	c.mu.Unlock()
	if p == nil {
		return
	}
	_ = p.control.Close()
	defer time.AfterFunc(10*time.Second, func() { c.drop(p) }).Stop()
	<-p.gone
}
