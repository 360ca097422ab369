package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A Handle is a supervisor's hold on a [Group], from outside it. It cannot
// change the limits. A nil Handle stands for no cgroup.
type Handle struct {
	procs, kill, memoryEvents, pidsEvents int
	entered                               atomic.Bool
}

// Open takes over a copy of [Group.Dir].
func Open(dir int) (*Handle, error) {
	defer unix.Close(dir)
	var failed error
	open := func(name string, mode int) int {
		fd, err := unix.Openat(dir, name, mode|unix.O_CLOEXEC, 0)
		if err != nil {
			failed = fmt.Errorf("open the run's %s: %w", name, err)
		}
		return fd
	}
	h := &Handle{
		procs: open("cgroup.procs", unix.O_WRONLY), kill: open("cgroup.kill", unix.O_WRONLY),
		memoryEvents: open("memory.events", unix.O_RDONLY), pidsEvents: open("pids.events", unix.O_RDONLY),
	}
	return h, failed
}

// ForkExec is [syscall.ForkExec] into the cgroup, for a locked thread with
// no_new_privs. If the host does not let the process in, it runs outside, and
// [Handle.Holds] says so.
//
// CLONE_INTO_CGROUP would be faster, but it also leads out again, whatever the
// mounts and Landlock say. So clone3 is closed, and the process is moved while
// tracing holds it before its first instruction.
func (h *Handle) ForkExec(path string, args []string, attr *syscall.ProcAttr) (int, error) {
	if h == nil {
		return syscall.ForkExec(path, args, attr)
	}
	noClone3 := seccomp.Compile([]seccomp.Rule{{Call: unix.SYS_CLONE3, Then: seccomp.Fail(unix.ENOSYS)}})
	if err := noClone3.Install(); err != nil {
		return 0, err
	}
	pid, mask, err := forkTraced(path, args, *attr)
	if err != nil {
		// The fault is the program's if one with no name gets as far as its exec.
		if _, _, probe := forkTraced("", args, *attr); errors.Is(probe, unix.ENOENT) {
			return 0, err
		}
		return syscall.ForkExec(path, args, attr)
	}
	_, err = unix.Write(h.procs, []byte(strconv.Itoa(pid)))
	h.entered.Store(err == nil)
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE,
		unix.PTRACE_SETSIGMASK, uintptr(pid), 8, uintptr(unsafe.Pointer(&mask)), 0, 0)
	if errno != 0 || unix.PtraceDetach(pid) != nil {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	return pid, nil
}

// forkTraced returns a process that is held, and the signal mask that it is to have. Until
// then signals are blocked: one would stop it before its exec, which this thread waits for.
func forkTraced(path string, args []string, attr syscall.ProcAttr) (pid int, mask unix.Sigset_t, err error) {
	var blocked unix.Sigset_t
	blocked.Val[0] = ^uint64(1 << (unix.SIGTRAP - 1))
	if err := unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &mask); err != nil {
		return 0, mask, err
	}
	sys := *attr.Sys
	sys.Ptrace, attr.Sys = true, &sys
	pid, err = syscall.ForkExec(path, args, &attr)
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil) // fails only for a bad argument
	var status unix.WaitStatus
	for err == nil && !status.Stopped() {
		_, err = unix.Wait4(pid, &status, 0, nil)
		if errors.Is(err, unix.EINTR) {
			err = nil
		} else if err == nil && !status.Stopped() {
			err = errors.New("killed as it started") // as systemd's call filters do
		}
	}
	return pid, mask, err
}

// Holds reports whether the command is in the cgroup.
func (h *Handle) Holds() bool { return h != nil && h.entered.Load() }

// Hit reports whether the kernel has run out of the cgroup's memory, or has refused it a process.
func (h *Handle) Hit() (memory, procs bool) {
	return counted(h.memoryEvents, "oom"), counted(h.pidsEvents, "max")
}

func counted(events int, name string) bool {
	text := make([]byte, 512)
	n, _ := unix.Pread(events, text, 0)
	for line := range bytes.Lines(text[:max(n, 0)]) {
		if count, ok := bytes.CutPrefix(line, []byte(name+" ")); ok {
			return string(count) != "0\n"
		}
	}
	return false
}

// Kill ends every process in the cgroup, however fast they fork.
func (h *Handle) Kill() {
	if h != nil {
		_, _ = unix.Write(h.kill, []byte("1")) // fails once the cgroup is gone
	}
}
