package initproc

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/proctree"
)

// A watch ends a command that holds too much memory or too many processes.
type watch struct {
	*process
	overMemory, overProcs atomic.Bool
	samples               atomic.Int64
	// left is set once the command of a lodger has ended before its other processes.
	left atomic.Bool
}

func (w *watch) keep() {
	const interval = 20 * time.Millisecond
	var before proctree.Sample
	for pause := interval; ; {
		time.Sleep(pause)
		began := time.Now()
		sample := w.check()
		// What a command leaves behind may idle for hours.
		if !w.left.Load() || sample.Tasks > before.Tasks || sample.Resident > before.Resident {
			pause = 0
		}
		// Sampling many processes takes at most a tenth of a core.
		before, pause = sample, min(max(interval, 2*pause, 10*time.Since(began)), 10*interval)
	}
}

// hit takes note of the limits that the kernel has enforced.
func (w *watch) hit() bool {
	if !w.group.Holds() {
		return false
	}
	memory, procs := w.group.Hit()
	w.overMemory.CompareAndSwap(false, memory)
	w.overProcs.CompareAndSwap(false, procs)
	return memory || procs
}

func (w *watch) check() proctree.Sample {
	if w.group.Holds() {
		if w.hit() {
			w.signalAll(unix.SIGKILL)
		}
		return proctree.Sample{}
	}
	// Looking at every descriptor takes longer, so only each fifth sample does.
	sample := proctree.Take(w.samples.Add(1)%5 == 0)
	switch sample.SharesMemory = w.bare; {
	case sample.Tasks > w.command.MaxProcs:
		w.overProcs.Store(true)
	case sample.Exceeds(w.command.Memory):
		w.overMemory.Store(true)
	case proctree.Blind() && !w.bare: // no command can lower a bare one's limits
		unix.Exit(1) // no limit would hold, and the kernel or the commons ends the rest
	default:
		return sample
	}
	w.signalAll(unix.SIGKILL)
	return sample
}

// report sends how the command ended, and what its processes have used so far.
func (w *watch) report(kind kind, status unix.WaitStatus) error {
	w.hit()
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // fails only for a bad argument
	return w.channel.send(message{kind: kind, values: [5]int64{
		int64(status), usage.Utime.Nano() + usage.Stime.Nano(), usage.Maxrss << 10, flag(w.overMemory.Load()), flag(w.overProcs.Load()),
	}})
}
