package notify

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A Thread is a thread's ID in this process's PID namespace. Once the thread has ended, another can
// have the ID: what is read here is known to be a caller's only if its call still waits afterwards.
type Thread int32

// Proc returns the path of an entry in the thread's directory in /proc.
func (t Thread) Proc(name string) string { return "/proc/" + strconv.Itoa(int(t)) + "/" + name }

// FDPath returns the name under which this process reaches one of the thread's descriptors.
func (t Thread) FDPath(fd int) string { return t.Proc("fd/" + strconv.Itoa(fd)) }

// Borrow returns a copy of one of the thread's descriptors.
func (t Thread) Borrow(fd int) (int, error) {
	pidfd, err := unix.PidfdOpen(int(t), unix.PIDFD_THREAD)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.9
		pidfd, err = unix.PidfdOpen(t.Process(), 0)
	}
	if err != nil {
		return -1, err
	}
	defer unix.Close(pidfd)
	return unix.PidfdGetfd(pidfd, fd, 0)
}

// status returns the first number of a line of the thread's status, or zero.
func (t Thread) status(field string, base int) uint64 {
	status, _ := os.ReadFile(t.Proc("status"))
	_, rest, _ := strings.Cut(string(status), "\n"+field+":\t")
	line, _, _ := strings.Cut(rest, "\n")
	first, _, _ := strings.Cut(line, "\t")
	n, _ := strconv.ParseUint(first, base, 64)
	return n
}

// Process returns the ID of the thread's process.
func (t Thread) Process() int { return int(t.status("Tgid", 10)) }

// Parent returns the first thread of the process that started this one's.
func (t Thread) Parent() Thread { return Thread(t.status("PPid", 10)) }

// UID returns the thread's real user ID.
func (t Thread) UID() uint32 { return uint32(t.status("Uid", 10)) }

// HasUser reports whether the thread's user namespace has a user ID. It says yes if that cannot be told.
func (t Thread) HasUser(id uint32) bool { return t.maps("uid_map", id) }

// HasGroup is HasUser for a group ID.
func (t Thread) HasGroup(id uint32) bool { return t.maps("gid_map", id) }

func (t Thread) maps(file string, id uint32) bool {
	ranges, err := os.ReadFile(t.Proc(file))
	for fields := strings.Fields(string(ranges)); len(fields) >= 3; fields = fields[3:] {
		first, _ := strconv.ParseUint(fields[0], 10, 32)
		count, _ := strconv.ParseUint(fields[2], 10, 32)
		if uint64(id) >= first && uint64(id) < first+count {
			return true
		}
	}
	return err != nil
}

// Capabilities returns the thread's effective set.
func (t Thread) Capabilities() uint64 {
	var sets [2]unix.CapUserData
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3, Pid: int32(t)}
	_ = unix.Capget(&header, &sets[0]) // a thread that has ended has none
	return uint64(sets[0].Effective) | uint64(sets[1].Effective)<<32
}

// CatchesRoutineSignals reports whether the thread has a handler for a signal that can come at any time and often,
// such as SIGCHLD, a timer's or Go's SIGURG.
func (t Thread) CatchesRoutineSignals() bool {
	const libcCancel, libcSetID = 32, 33
	caught := t.status("SigCgt", 16)
	for _, rare := range []unix.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGPIPE, unix.SIGABRT, libcCancel, libcSetID,
		unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGTRAP, unix.SIGSYS,
	} {
		caught &^= 1 << (rare - 1)
	}
	if t.Process() != int(t) {
		// These go to the first thread. So Node's workers, which make its files, are left out.
		caught &^= 1<<(unix.SIGCHLD-1) | 1<<(unix.SIGUSR1-1) | 1<<(unix.SIGWINCH-1)
	}
	return caught != 0
}

// HasSiblings reports whether the thread's process has other threads.
func (t Thread) HasSiblings() bool {
	const linksWithOne = 3
	var tasks unix.Stat_t
	return unix.Stat(t.Proc("task"), &tasks) == nil && tasks.Nlink > linksWithOne
}

// IsOutOfDescriptors reports whether every number below the thread's limit is taken.
func (t Thread) IsOutOfDescriptors() bool {
	var limit unix.Rlimit
	if unix.Prlimit(int(t), unix.RLIMIT_NOFILE, nil, &limit) != nil {
		return false
	}
	// The highest is nearly always free.
	for fd := int(limit.Cur) - 1; fd >= 0; fd-- {
		if !t.hasDescriptor(fd) {
			return false
		}
	}
	return true
}

// hasDescriptor asks kcmp, which is much quicker than /proc. Some kernels and containers lack it.
func (t Thread) hasDescriptor(fd int) bool {
	const kcmpFile = 0
	_, _, errno := unix.RawSyscall6(unix.SYS_KCMP, uintptr(t), uintptr(t), kcmpFile, uintptr(fd), uintptr(fd), 0)
	if errno == 0 || errno == unix.EBADF {
		return errno == 0
	}
	return unix.Lstat(t.FDPath(fd), new(unix.Stat_t)) == nil
}

// ApplyUmask returns the permissions that the thread's umask leaves of mode.
func (t Thread) ApplyUmask(mode uint64) uint32 {
	return uint32(mode) & 0o777 &^ uint32(t.status("Umask", 8))
}

// Programs returns the name that ps shows, and then the program's other names.
// It is the process's, because threads go by names such as libuv-worker.
func (t Thread) Programs() []string {
	comm, _ := os.ReadFile(Thread(t.Process()).Proc("comm"))
	name := strings.TrimSuffix(string(comm), "\n")
	first, _, _ := strings.Cut(name, " ")
	executable := t.Executable()
	return []string{name, first, executable, scriptName(executable, t.Arguments())}
}

// Executable returns the base name of the file that the thread runs.
func (t Thread) Executable() string {
	file, _ := os.Readlink(t.Proc("exe"))
	return filepath.Base(file)
}

// Arguments returns the command line, without the program's name.
func (t Thread) Arguments() []string {
	line, _ := os.ReadFile(t.Proc("cmdline"))
	return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")[1:]
}

// HasLeft reports whether the thread is known to be out of a syscall.
func (t Thread) HasLeft(call uint32) bool {
	state, err := os.ReadFile(t.Proc("syscall"))
	if err != nil {
		return t.HasEnded()
	}
	current, _, _ := strings.Cut(strings.TrimSpace(string(state)), " ")
	return current != "running" && current != strconv.Itoa(int(call))
}

// HasEnded reports whether the thread is gone, or only waits to be reaped.
func (t Thread) HasEnded() bool {
	_, err := unix.Readlink(t.Proc("cwd"), make([]byte, 1))
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH)
}

// WaitsForPipe reports whether the thread sleeps in the kernel's open of a named pipe.
func (t Thread) WaitsForPipe() bool {
	function, _ := os.ReadFile(t.Proc("wchan"))
	return string(function) == "wait_for_partner" || string(function) == "fifo_open"
}
