package cachemount

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// cloneMounts returns a detached, refreshed copy of each mount, without what is mounted in it. The kernel
// copies a mount only for a process in its namespace, and lets only one with a single thread in there.
func cloneMounts(namespace int, mounts []int) (clones []int, err error) {
	// The user who made a user namespace has every capability in it.
	owner, err := unix.IoctlRetInt(namespace, unix.NS_GET_USERNS)
	if err != nil {
		return nil, err
	}
	defer unix.Close(owner)
	calls := []call{
		{number: unix.SYS_SETNS, fd: owner, flags: unix.CLONE_NEWUSER},
		{number: unix.SYS_SETNS, fd: namespace, flags: unix.CLONE_NEWNS},
	}
	const (
		cloneFlags = unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC | unix.AT_EMPTY_PATH
		pickFlags  = unix.FSPICK_CLOEXEC | unix.FSPICK_EMPTY_PATH
	)
	for _, mount := range mounts {
		calls = append(calls,
			call{number: unix.SYS_OPEN_TREE, fd: mount, flags: cloneFlags},
			call{number: unix.SYS_FSPICK, fd: mount, flags: pickFlags})
	}
	err = callInChild(calls)
	for _, made := range calls {
		switch {
		case !made.done:
		case made.number == unix.SYS_OPEN_TREE:
			clones = append(clones, made.result)
		case made.number == unix.SYS_FSPICK:
			// From here, as the overlay may belong to an earlier run's user namespace than the lender's.
			err = errors.Join(err, refresh(made.result), unix.Close(made.result))
		}
	}
	if err != nil {
		for _, clone := range clones {
			_ = unix.Close(clone)
		}
		return nil, err
	}
	return clones, nil
}

// A call is setns(fd, flags), or another syscall as (fd, "", flags).
type call struct {
	number, flags uintptr
	fd            int

	result int
	errno  syscall.Errno
	done   bool
}

// callInChild makes the calls, up to the first that fails, in a child that shares this process's descriptors.
func callInChild(calls []call) error {
	const readWrite, shareable = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_ANONYMOUS
	memory, err := unix.Mmap(-1, 0, len(calls)*int(unsafe.Sizeof(call{})), readWrite, shareable)
	if err != nil {
		return err
	}
	defer unix.Munmap(memory) //nolint:errcheck // it is mapped
	shared := unsafe.Slice((*call)(unsafe.Pointer(&memory[0])), len(calls))
	copy(shared, calls)
	pid, err := forkWithoutSignals(shared)
	if err != nil {
		return err
	}
	// Its status is not needed, as the program may have a reaper of its own that takes it first.
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(pid, nil, 0, nil)
	}
	copy(calls, shared)
	for _, c := range calls {
		if !c.done {
			return fmt.Errorf("clone a mount: system call %d: %w", c.number, cmp.Or(c.errno, unix.ESRCH))
		}
	}
	return nil
}

// forkWithoutSignals keeps Go's signal handlers from running in the child, which has no runtime.
func forkWithoutSignals(calls []call) (pid int, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, before unix.Sigset_t
	all.Val[0] = ^all.Val[0]
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &all, &before); err != nil {
		return 0, err
	}
	defer unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil) //nolint:errcheck // it was in force before
	child, errno := fork(calls)
	if errno != 0 {
		return 0, errno
	}
	return int(child), nil
}

var emptyPath [1]byte

// fork returns only in the parent. The child must not allocate, grow its stack or call the scheduler.
//
//go:nosplit
//go:norace
//go:nocheckptr
func fork(calls []call) (pid uintptr, errno syscall.Errno) {
	pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, unix.CLONE_FILES|uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if errno != 0 || pid != 0 {
		return pid, errno
	}
	for i := 0; i < len(calls) && errno == 0; i++ {
		c := &calls[i]
		second, third := uintptr(unsafe.Pointer(&emptyPath)), c.flags
		if c.number == unix.SYS_SETNS {
			second, third = c.flags, 0
		}
		var result uintptr
		result, _, errno = syscall.RawSyscall6(c.number, uintptr(c.fd), second, third, 0, 0, 0)
		c.result, c.errno, c.done = int(result), errno, errno == 0
	}
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 0, 0, 0, 0, 0, 0)
	}
}
