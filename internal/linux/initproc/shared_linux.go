package initproc

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
)

// SharedNamespaces is the daemon's handle on the user, PID and network namespaces that the runs
// of a lasting sandbox share. They end as a [Sandbox] does. It is safe for concurrent use.
type SharedNamespaces struct {
	// Sockets are the caller's to close.
	Sockets netns.Sockets

	mu     sync.Mutex
	holder *Sandbox
}

// OpenShared starts the process that holds them.
func OpenShared() (*SharedNamespaces, error) {
	holder, err := spawn(namespaceHolder)
	if err != nil {
		return nil, err
	}
	n := &SharedNamespaces{holder: holder}
	files, err := n.request(2, &start{})
	if err != nil {
		return nil, errors.Join(err, holder.Close())
	}
	n.Sockets = netns.Sockets{Names: files[0], Relay: files[1]}
	return n, nil
}

// request returns the descriptors of the reply, of which there must be as many as wanted.
func (n *SharedNamespaces) request(wanted int, m message, files ...int) ([]int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	_ = n.holder.channel.send(m, files...) // if the process has gone, its last message says why
	answer, received, _ := n.holder.channel.receive()
	switch answer := answer.(type) {
	case *setupFailed:
		return nil, &answer.Err
	case *reply:
		if answer.Errno != 0 {
			return nil, answer.Errno
		}
		if len(received) == wanted {
			return received, nil
		}
	}
	return nil, errors.New("the sandbox's first process has ended")
}

// Spawn returns an init process that joins the namespaces, and has mounts of its own.
func (n *SharedNamespaces) Spawn() (*Sandbox, error) {
	s, childEnd, err := newSandbox(sharedNamespaces)
	if err != nil {
		return nil, err
	}
	_, err = n.request(0, &spawnRun{}, childEnd)
	_ = unix.Close(childEnd)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Socket returns a new TCP socket of the shared network, or for AF_NETLINK one for diagnostics.
func (n *SharedNamespaces) Socket(family int) (int, error) {
	files, err := n.request(1, &makeSocket{Family: family})
	if err != nil {
		return -1, err
	}
	return files[0], nil
}

// Await returns once the holder has ended, and all other processes with it.
func (n *SharedNamespaces) Await() {
	for {
		err := unix.Waitid(unix.P_PID, n.holder.pid, nil, unix.WEXITED|unix.WNOWAIT, nil)
		if !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// Kill ends every process. The holder is never reaped, so that its number stays its own.
func (n *SharedNamespaces) Kill() { _ = unix.Kill(n.holder.pid, unix.SIGKILL) }
