package daemon

import (
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// wake tells watch that a run has begun or ended, or has bound a socket.
func (d *daemon) wake() {
	select {
	case d.woken <- struct{}{}:
	default:
	}
}

// watch looks for new servers and files, less and less often, and not at all while no run has processes.
func (d *daemon) watch() {
	const shortest, quiet, longest = 50 * time.Millisecond, 800 * time.Millisecond, 5 * time.Second
	const idle = 4 * quiet // which only a sandbox with processes reaches
	var due <-chan time.Time
	var pause time.Duration
	for {
		select {
		case <-d.alive.Done():
			return
		case <-d.woken:
			if pause != shortest {
				pause, due = shortest, time.After(shortest)
			}
			continue
		case <-due:
		}
		d.look()
		switch pause {
		case quiet:
			debug.FreeOSMemory()
		case idle:
			debug.FreeOSMemory()
			initproc.ShedPages()
		}
		pause, due = min(2*pause, longest), nil
		if pause <= quiet || d.running.count.Load() > 0 {
			due = time.After(pause)
		}
	}
}

func (d *daemon) look() {
	d.ports.forward()
	if d.temp != nil {
		d.temp.Export()
	}
}

// settle comes before a caller has its result, to which it adds what the sandbox has to say.
func (d *daemon) settle(result *cordon.Result) {
	if d.screen != nil {
		d.screen.CommandEnded()
	}
	d.look()
	d.wake()
	d.mu.Lock()
	notes := d.notes
	d.notes = nil
	d.mu.Unlock()
	if d.temp != nil {
		notes = append(notes, d.temp.Notes()...)
	}
	result.Hints = slices.Concat(result.Hints, notes, d.ports.notes())
}

// countBackground keeps busyFile up to date. A daemon that stops leaves it for the next.
func (d *daemon) countBackground(change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.backgrounds += change
	if !d.sandbox.Resumable || d.alive.Err() != nil {
		return
	}
	busy := statedir.ResumableDir(d.state, d.sandbox.ID) + busyFile
	if d.backgrounds == 0 {
		_ = os.Remove(busy)
	} else {
		_ = os.WriteFile(busy, nil, 0o600) // without it, the next daemon says less
	}
}
