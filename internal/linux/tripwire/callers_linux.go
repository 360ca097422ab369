package tripwire

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// callers looks into the threads that requests come from. The way to /proc leads to no request,
// as the kernel never forgets a mount point.
type callers struct {
	plan Plan
	self int
	// states has the open files with the syscalls of the command's recent threads.
	states map[int32]int
	buffer [256]byte
}

const maxStates = 32

func newCallers(plan Plan) *callers {
	return &callers{plan: plan, self: os.Getpid(), states: map[int32]int{}}
}

// isOwn reports whether a thread is the init process's.
func (c *callers) isOwn(thread int32) bool {
	return thread != 0 && unix.Tgkill(c.self, int(thread), 0) == nil
}

// isCommand is false also for the broker, which is in no PID namespace of the sandbox.
func (c *callers) isCommand(thread int32) bool { return thread != 0 && !c.isOwn(thread) }

func (c *callers) isReading(thread int32) bool {
	_, ok := c.read(thread)
	return ok
}

// read returns a command's syscall, if it is a read that the listener has not seen.
func (c *callers) read(thread int32) (seccomp.Call, bool) {
	call, ok := c.syscallOf(thread)
	if !ok || !slices.Contains(c.plan.Reads, call.Number) {
		return seccomp.Call{}, false
	}
	return call, c.plan.Filter.Decide(call.Number, call.Args) != seccomp.Notify
}

// syscallOf returns the syscall that a command's thread is in.
func (c *callers) syscallOf(thread int32) (seccomp.Call, bool) {
	call, ok := parseSyscall(c.awaitSleep(thread))
	call.Thread = thread
	return call, ok
}

// awaitSleep returns /proc/TID/syscall, which has the arguments only once the thread has gone to sleep.
func (c *callers) awaitSleep(thread int32) string {
	const yields, timeout, pause = 8, 5 * time.Second, 20 * time.Microsecond
	deadline := time.Now().Add(timeout)
	for tries := 0; time.Now().Before(deadline); tries++ {
		state := c.stateOf(thread)
		if state != "running\n" {
			return state
		}
		if tries < yields {
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
			continue
		}
		// Not time.Sleep, which takes a millisecond at least.
		_ = unix.Nanosleep(&unix.Timespec{Nsec: pause.Nanoseconds()}, nil)
	}
	return ""
}

// stateOf returns "" for a thread that is not a command's, or not dumpable.
func (c *callers) stateOf(thread int32) string {
	if file, known := c.states[thread]; known {
		// It fails if this is a new thread with the old number.
		if n, err := unix.Pread(file, c.buffer[:], 0); err == nil {
			return string(c.buffer[:n])
		}
		c.forget(thread)
	}
	if !c.isCommand(thread) {
		return ""
	}
	if len(c.states) >= maxStates {
		for old := range c.states {
			c.forget(old)
		}
	}
	file, err := unix.Open(procFile(thread, "syscall"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	c.states[thread] = file
	n, _ := unix.Pread(file, c.buffer[:], 0)
	return string(c.buffer[:max(n, 0)])
}

func (c *callers) forget(thread int32) {
	_ = unix.Close(c.states[thread])
	delete(c.states, thread)
}

// parseSyscall reads a number in decimal, and then six arguments in hexadecimal.
func parseSyscall(state string) (call seccomp.Call, ok bool) {
	fields := strings.Fields(state)
	if len(fields) <= len(call.Args) {
		return call, false
	}
	number, err := strconv.ParseUint(fields[0], 10, 32)
	if err != nil {
		return call, false
	}
	call.Number = uint32(number)
	for i := range call.Args {
		call.Args[i], err = strconv.ParseUint(fields[1+i], 0, 64)
		if err != nil {
			return call, false
		}
	}
	return call, true
}

// isDying reports whether SIGKILL is pending, as it is for any signal that ends a process with no core dump.
func (c *callers) isDying(thread int32) bool {
	// Not package os, which would add the file to Go's poller under a number that means another to other threads.
	fd, err := unix.Open(procFile(thread, "stat"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(fd)
	buffer := make([]byte, 1024)
	n, _ := unix.Read(fd, buffer)
	stat := string(buffer[:max(n, 0)])
	// The fields start at the state, which follows a name that may hold anything.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	const pendingField = 31 - 3 // as proc_pid_stat(5) numbers "signal" and "state"
	if len(fields) <= pendingField {
		return true
	}
	pending, _ := strconv.ParseUint(fields[pendingField], 10, 64)
	return pending&(1<<(unix.SIGKILL-1)) != 0
}

func procFile(thread int32, name string) string {
	number := strconv.Itoa(int(thread))
	return "/proc/" + number + "/task/" + number + "/" + name
}
