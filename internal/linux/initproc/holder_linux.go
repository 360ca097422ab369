package initproc

import (
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
)

// A holder is PID 1 of [SharedNamespaces]. It starts a supervisor for each run.
type holder struct {
	// killing keeps a supervisor from starting while all processes are being ended.
	killing sync.Mutex
	spawned chan struct{}
}

func holdNamespaces(daemon channel) error {
	dropHandlers()
	if err := nameAndCloseOnExec(); err != nil {
		return err
	}
	sockets, err := netns.Raise()
	if err != nil {
		return err
	}
	h := &holder{spawned: make(chan struct{}, 1)}
	go h.reap()
	time.AfterFunc(settled, ShedPages)
	for {
		m, files, err := daemon.receive()
		if err != nil {
			return err
		}
		var made []int
		switch m := m.(type) {
		case *start: // the daemon has written the ID maps
			if err := closeToDebuggers(); err != nil {
				return err
			}
			made = []int{sockets.Names, sockets.Relay}
		case *makeSocket:
			made, err = newSocket(m.Family)
		case *spawnRun:
			err = h.spawnRun(files)
		default:
			err = unexpected(m)
		}
		_ = daemon.send(&reply{Errno: errnoOf(err)}, made...) // the next receive fails too
		closeAll(made)
		closeAll(files)
	}
}

func newSocket(family int) (made []int, err error) {
	var socket int
	if family == unix.AF_NETLINK {
		socket, err = netns.Diagnostics()
	} else {
		socket, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	}
	if err != nil {
		return nil, err
	}
	return []int{socket}, nil
}

func (h *holder) spawnRun(files []int) error {
	if len(files) != 1 {
		return unix.EMFILE
	}
	h.killing.Lock()
	defer h.killing.Unlock()
	_, err := startSelf(sharedNamespaces, files[0])
	if err == nil && len(h.spawned) == 0 {
		h.spawned <- struct{}{}
	}
	return err
}

// reap ends everything if a supervisor is killed or stopped, which any command here can do.
// Nothing would hold that run to its limits, or tell its processes from the rest.
func (h *holder) reap() {
	const execFailed = 253 // in syscall.ForkExec
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(everyone, &status, unix.WUNTRACED|unix.WALL, nil)
		switch {
		case errors.Is(err, unix.ECHILD):
			<-h.spawned
		case err == nil && status.ExitStatus() != 0 && status.ExitStatus() != execFailed:
			h.killAll()
		}
	}
}

func (h *holder) killAll() {
	// Before the lock, which spawnRun holds for as long as a new supervisor is stopped before its exec.
	_ = unix.Kill(everyone, unix.SIGKILL)
	h.killing.Lock()
	defer h.killing.Unlock()
	for {
		_ = unix.Kill(everyone, unix.SIGKILL)
		if _, err := unix.Wait4(everyone, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			return
		}
	}
}
