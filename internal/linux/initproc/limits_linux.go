package initproc

import (
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/proctree"
)

// A limiter ends a command that holds too much memory or too many processes.
type limiter struct {
	*process
	overMemory, overProcs atomic.Bool
	samples               atomic.Int64
	// background is set once a command in a lasting sandbox has ended before its other processes.
	background atomic.Bool
	// staying is set once such a command has gone on for so long that it may be a server.
	staying atomic.Bool
}

func (l *limiter) keepChecking() {
	const interval = 20 * time.Millisecond
	var before proctree.Sample
	pause, mayIdle := interval, false
	for {
		time.Sleep(pause)
		if pause == 10*interval && mayIdle {
			l.awaitWork(before)
		}
		began := time.Now()
		sample := l.check()
		grew := sample.Tasks > before.Tasks || sample.Resident > before.Resident
		// Only what may idle for hours is sampled less and less often.
		mayIdle = l.background.Load() || l.staying.Load() && sample.SameWork(before)
		before = sample
		if grew || !mayIdle {
			pause = 0
		}
		// Sampling many processes takes at most a tenth of a core.
		pause = min(max(interval, 2*pause, 10*time.Since(began)), 10*interval)
	}
}

// longCommand is when a command in a lasting sandbox begins to count as staying.
const longCommand = 3 * time.Second

func (l *limiter) stay() {
	l.staying.Store(true)
	l.view.Rest()
	ShedPages()
}

// awaitWork spares the samples of processes that only wait. To grow they would have to run.
func (l *limiter) awaitWork(last proctree.Sample) {
	const interval, longest = 500 * time.Millisecond, 5 * time.Second
	for waited := time.Duration(0); waited < longest && !l.cgroup.Holds() && last.Unchanged(); waited += interval {
		time.Sleep(interval)
	}
}

// noteCgroupHits takes note of the limits that the kernel has enforced, and reports whether there are any.
func (l *limiter) noteCgroupHits() bool {
	if !l.cgroup.Holds() {
		return false
	}
	memory, procs := l.cgroup.Hit()
	l.overMemory.CompareAndSwap(false, memory)
	l.overProcs.CompareAndSwap(false, procs)
	return memory || procs
}

func (l *limiter) check() proctree.Sample {
	if l.cgroup.Holds() {
		if l.noteCgroupHits() {
			l.signalAll(unix.SIGKILL)
		}
		return proctree.Sample{}
	}
	// Looking at every descriptor takes longer, so only each fifth sample does.
	sample := proctree.Take(l.samples.Add(1)%5 == 0)
	sample.SharesMemory = l.role == noNamespaces
	switch {
	case sample.Tasks > l.command.MaxProcs:
		l.overProcs.Store(true)
	case sample.Exceeds(l.command.Memory):
		l.overMemory.Store(true)
	case proctree.Blind() && l.role != noNamespaces: // where no command can lower this process's rlimits
		unix.Exit(1) // no limit would hold, and the kernel or the holder ends the rest
	default:
		return sample
	}
	l.signalAll(unix.SIGKILL)
	return sample
}

// exit returns how the command ended, and what its processes have used so far.
func (l *limiter) exit(status unix.WaitStatus) Exit {
	l.noteCgroupHits()
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // fails only for a bad argument
	return Exit{
		Status:     status,
		CPU:        time.Duration(usage.Utime.Nano() + usage.Stime.Nano()),
		MaxRSS:     usage.Maxrss << 10,
		OverMemory: l.overMemory.Load(),
		OverProcs:  l.overProcs.Load(),
	}
}
