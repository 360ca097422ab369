package tracer

import (
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// maxReleased bounds the threads that a run remembers having left to debuggers.
const maxReleased = 4096

// A Run stands for the processes under one seccomp filter.
type Run struct {
	filter seccomp.Program
	// deferring counts the threads that [Run.Received] has work for.
	deferring atomic.Int32
	// kept counts the signals that its threads have as held or resent.
	kept int
	// released has the threads that a debugger is about to attach to.
	released map[int]bool
	// watched is by process. wanted and failed are from [Run.OnFailure].
	watched map[int]Reason
	wanted  func(number uint32) bool
	failed  func(seccomp.Call, Reason)
	// written and closing are from [Run.OnWrite].
	written func(seccomp.Call) unix.Errno
	closing func(seccomp.Call)
}

// New returns a Run that traces nothing yet.
func New(filter seccomp.Program) *Run {
	return &Run{filter: filter, released: map[int]bool{}, watched: map[int]Reason{}}
}

// Traces reports whether a thread is attached.
func (r *Run) Traces(tid int) bool {
	mu.Lock()
	defer mu.Unlock()
	return threads[tid] != nil
}

// Attach traces every thread of the process that tid belongs to, and their
// children. It passes over a thread that has another tracer or has ended.
func (r *Run) Attach(tid int) {
	attached := make(chan struct{})
	go r.trace(readStatus(tid).process, attached)
	<-attached
}

func (r *Run) attachThreads(self, process int) (attached int) {
	const options = unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE |
		unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACESYSGOOD
	entries, _ := os.ReadDir("/proc/" + strconv.Itoa(process) + "/task")
	for _, entry := range entries {
		tid, _ := strconv.Atoi(entry.Name())
		if threads[tid] != nil || r.released[tid] {
			continue
		}
		if ptrace(unix.PTRACE_SEIZE, tid, options) == nil {
			threads[tid] = &thread{run: r, id: tid, process: process, tracer: self}
			attached++
		}
	}
	return attached
}

// Release makes way for a debugger, since a thread can have only one tracer.
// The channel is closed once the thread is detached, which needs it to run. stopping says that a stop is pending.
func (r *Run) Release(tid int) (done <-chan struct{}, stopping bool) {
	detached := make(chan struct{})
	mu.Lock()
	defer mu.Unlock()
	if len(r.released) >= maxReleased {
		clear(r.released)
	}
	r.released[tid] = true
	t := threads[tid]
	if t == nil {
		close(detached)
		return detached, false
	}
	t.leaving = append(t.leaving, detached)
	t.wantsStop = true
	t.awaitInterrupt()
	return detached, t.stopping
}

// awaitInterrupt returns once the tracer has told the thread to stop, or has seen it stop. It lets go of mu meanwhile.
func (t *thread) awaitInterrupt() {
	pending := func() bool { return threads[t.id] == t && t.wantsStop && !t.stopping }
	// Again and again, as the tracer may not be waiting yet.
	for pending() && wake(t.tracer) {
		mu.Unlock()
		time.Sleep(time.Millisecond)
		mu.Lock()
	}
}

// Find returns the traced thread that caller's PID namespace numbers as pid, or zero.
func (r *Run) Find(caller, pid int) int {
	level := len(readStatus(caller).ids) - 1
	for _, tid := range r.attached() {
		ids := readStatus(tid).ids
		if level >= 0 && level < len(ids) && ids[level] == pid {
			return tid
		}
	}
	return 0
}

func (r *Run) attached() (tids []int) {
	mu.Lock()
	defer mu.Unlock()
	for tid, t := range threads {
		if t.run == r {
			tids = append(tids, tid)
		}
	}
	return tids
}

// Dying reports whether a signal will end a thread as soon as its call returns.
// The kernel ends an untraced thread at once, even while it waits for the listener.
func (r *Run) Dying(tid int) bool {
	if !r.Traces(tid) {
		return false
	}
	s := readStatus(tid)
	return s.pending&^(s.blocked|s.ignored|s.caught|ignoredByDefault|stopsByDefault) != 0
}
