package initproc

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
)

// A holder is the first process of a commons.
type holder struct {
	// clearing keeps a lodger from starting while all are being ended.
	clearing sync.Mutex
	started  chan struct{}
}

func holdCommons(parent channel) error {
	dropHandlers()
	if err := shield(); err != nil {
		return err
	}
	sockets, err := netns.Raise()
	if err != nil {
		return err
	}
	h := &holder{started: make(chan struct{}, 1)}
	go h.reap()
	for {
		m, err := parent.receive()
		if err != nil {
			return err
		}
		var made []int
		switch {
		case m.kind == kindStart: // the parent has written the ID maps
			if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
				return fmt.Errorf("close this process to debuggers: %w", err)
			}
			made = []int{sockets.Names, sockets.Relay}
		case m.kind == kindSocket:
			var socket int
			if socket, err = unix.Socket(int(m.values[0]), unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err == nil {
				made = []int{socket}
			}
		case len(m.files) == 1:
			err = h.lodge(m.files[0])
		default:
			err = unix.EMFILE
		}
		_ = parent.send(message{kind: kindMade, values: [5]int64{errnoOf(err)}, files: made}) // the next receive fails too
		closeAll(append(made, m.files...))
	}
}

func (h *holder) lodge(end int) error {
	h.clearing.Lock()
	defer h.clearing.Unlock()
	_, err := startSelf(lodgerName, ownNamespaces, end)
	if err == nil && len(h.started) == 0 {
		h.started <- struct{}{}
	}
	return err
}

// reap ends everything if a lodger is killed or stopped, which any command here
// can do. Nothing would hold that run to its limits, or tell its processes from the rest.
func (h *holder) reap() {
	const execFailed = 253 // in syscall.ForkExec
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(everyone, &status, unix.WUNTRACED|unix.WALL, nil); {
		case errors.Is(err, unix.ECHILD):
			<-h.started
		case err == nil && status.ExitStatus() != 0 && status.ExitStatus() != execFailed:
			h.clear()
		}
	}
}

func (h *holder) clear() {
	// Before the lock, which lodge holds for as long as a new lodger is stopped before its exec.
	_ = unix.Kill(everyone, unix.SIGKILL)
	h.clearing.Lock()
	defer h.clearing.Unlock()
	for err := error(nil); !errors.Is(err, unix.ECHILD); _, err = unix.Wait4(everyone, nil, unix.WALL, nil) {
		_ = unix.Kill(everyone, unix.SIGKILL)
	}
}
