package sandboxinit

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/proctree"
)

// A watch ends a command that holds too much memory or too many processes.
type watch struct {
	*process
	overMemory, overProcs atomic.Bool
	samples               atomic.Int64
}

func (w *watch) keep() {
	const interval = 20 * time.Millisecond
	for pause := interval; ; {
		time.Sleep(pause)
		began := time.Now()
		w.check()
		// Sampling many processes takes at most a tenth of a core.
		pause = min(max(interval, 10*time.Since(began)), 10*interval)
	}
}

func (w *watch) check() {
	// Looking at every descriptor takes longer, so only each fifth sample does.
	switch sample := proctree.Take(w.samples.Add(1)%5 == 0); {
	case sample.Tasks > w.plan.MaxProcs:
		w.overProcs.Store(true)
	case sample.Exceeds(w.plan.Memory):
		w.overMemory.Store(true)
	default:
		return
	}
	w.signalAll(unix.SIGKILL)
}

// report sends how the command ended, and what its processes have used so far.
func (w *watch) report(kind kind, status unix.WaitStatus) error {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // fails only for a bad argument
	return w.channel.send(message{kind: kind, values: [5]int64{
		int64(status), usage.Utime.Nano() + usage.Stime.Nano(), usage.Maxrss << 10, flag(w.overMemory.Load()), flag(w.overProcs.Load()),
	}})
}
