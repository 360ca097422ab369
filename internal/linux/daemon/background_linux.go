package daemon

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// runInBackground reports on the command, and returns when its other processes are gone too.
func (r *run) runInBackground(exit initproc.Exit) {
	r.boundary.SweepAtExit()
	r.boundary.FlushActivity()
	r.relay.enterBackground()
	result := r.boundary.Snapshot(true)
	result.Left = cordon.LeftRunning
	r.sandbox.countBackground(1)
	defer r.sandbox.countBackground(-1)
	r.sandbox.settle(result)
	_ = r.caller.Send(message{Result: *result, Exit: exit}) // serveCaller sees a failure
	// The run looks over to a person, so what its processes plant cannot wait for their end.
	ticks := time.Tick(time.Second)
	_, ended := r.boundary.Events()
	for {
		select {
		case <-ticks:
			r.boundary.Sweep()
			r.sandbox.adoptTemp()
		case <-ended:
			r.sandbox.adoptTemp()
			return
		}
	}
}

func backgroundOf(result *cordon.Result, exit initproc.Exit) cordon.Background {
	denials.DropProbes(result)
	return cordon.Background{
		Limit:       boundary.LimitOf(exit),
		Denials:     result.Denials,
		Connections: result.Connections,
		Requests:    result.Requests,
		Changed:     result.Changed,
		SetAside:    result.SetAside,
	}
}

func (r *run) isOver() bool {
	select {
	case <-r.over:
		return true
	default:
		return false
	}
}

func (r *run) describe() (b cordon.Background) {
	r.closing.Lock()
	defer r.closing.Unlock()
	if r.isOver() {
		b = r.final
		r.log.readers.awaitZero(100 * time.Millisecond) // another run may have been given a pipe
	} else {
		b = backgroundOf(r.boundary.Snapshot(false), initproc.Exit{})
		b.Running = true
	}
	b.Run = r.id
	b.Output = r.log.text()
	return b
}

// stop gives the processes their grace.
func (r *run) stop() {
	if r.isOver() {
		return
	}
	for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGKILL} {
		r.hurry()
		r.terminate(signal)
		select {
		case <-r.over:
			return
		case <-time.After(min(r.grace, 5*time.Second)):
		}
	}
}
