package initproc

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
)

// A Commons is the parent's handle on the user, PID and network namespaces that
// several runs share. It ends as a [Sandbox] does. It is safe for concurrent use.
type Commons struct {
	// Sockets are the caller's to close.
	Sockets netns.Sockets

	mu    sync.Mutex
	first *Sandbox
}

// OpenCommons starts the process that holds them.
func OpenCommons() (*Commons, error) {
	first, err := spawn(commonsName, sharedNamespaces)
	if err != nil {
		return nil, err
	}
	c := &Commons{first: first}
	files, err := c.order(message{kind: kindStart}, 2)
	if err != nil {
		return nil, errors.Join(err, first.Close())
	}
	c.Sockets = netns.Sockets{Names: files[0], Relay: files[1]}
	return c, nil
}

func (c *Commons) order(m message, files int) ([]int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.first.channel.send(m) // if the process has gone, what it said last is the reason
	switch m, err := c.first.channel.receive(); {
	case err == nil && m.kind == kindFailed:
		return nil, &SetupError{Text: m.text, Errno: unix.Errno(m.values[0])}
	case err == nil && m.values[0] != 0:
		return nil, unix.Errno(m.values[0])
	case err != nil || len(m.files) != files:
		return nil, errors.New("the sandbox's first process has ended")
	default:
		return m.files, nil
	}
}

// Lodge is [Spawn] inside the commons.
func (c *Commons) Lodge() (*Sandbox, error) {
	s, end, err := newSandbox()
	if err != nil {
		return nil, err
	}
	defer unix.Close(end)
	s.lodger = true
	if _, err := c.order(message{kind: kindLodge, files: []int{end}}, 0); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Socket returns a new TCP socket of the shared network.
func (c *Commons) Socket(family int) (int, error) {
	files, err := c.order(message{kind: kindSocket, values: [5]int64{int64(family)}}, 1)
	if err != nil {
		return -1, err
	}
	return files[0], nil
}

// Await returns once the first process has ended, and all others with it.
func (c *Commons) Await() {
	for errors.Is(unix.Waitid(unix.P_PID, c.first.pid, nil, unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
}

// Kill ends every process. The first is never reaped, so that its number stays its own.
func (c *Commons) Kill() { _ = unix.Kill(c.first.pid, unix.SIGKILL) }
