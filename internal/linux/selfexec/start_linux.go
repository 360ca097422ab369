package selfexec

import "syscall"

// The namespaces that a run always has to itself, and those that the runs of a lasting sandbox share.
const (
	PerRun     = syscall.CLONE_NEWNS | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS
	PerSandbox = syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET
)

// The argv[0] of an init process whose namespaces are all its own, and of one that has none.
const (
	InitName     = "cordon-init"
	LandlockName = "cordon-landlock"
)

// NoNamespacesNote is a file in the state directory that says that namespaces have been of no use on this host.
const NoNamespacesNote = "/no-namespaces"

// capabilities are those that a process in new namespaces keeps. Any other is lost at exec.
var capabilities = []uintptr{
	// For building the boundary.
	21, // CAP_SYS_ADMIN
	12, // CAP_NET_ADMIN
	8,  // CAP_SETPCAP
	19, // CAP_SYS_PTRACE
	// For root's command.
	0,  // CAP_CHOWN
	1,  // CAP_DAC_OVERRIDE
	3,  // CAP_FOWNER
	4,  // CAP_FSETID
	5,  // CAP_KILL
	6,  // CAP_SETGID
	7,  // CAP_SETUID
	10, // CAP_NET_BIND_SERVICE
}

// A Process has been started, and has no ID maps yet.
type Process struct {
	PID int
	// Channel is the parent's end of a SOCK_SEQPACKET pair.
	Channel int
}

// NewChannel returns the parent's end and the child's.
func NewChannel() ([2]int, error) {
	return syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
}

// Start starts a process with this argv[0] in new namespaces, of which there may be none.
func Start(name string, namespaces uintptr) (Process, error) {
	pair, err := NewChannel()
	if err != nil {
		return Process{}, err
	}
	defer syscall.Close(pair[1])
	pid, err := StartOn(pair[1], name, namespaces)
	if err != nil {
		_ = syscall.Close(pair[0])
		return Process{}, err
	}
	return Process{PID: pid, Channel: pair[0]}, nil
}

// StartOn is Start with the child's end of a channel that the caller has.
func StartOn(channel int, name string, namespaces uintptr) (pid int, err error) {
	system := &syscall.SysProcAttr{
		// Go copies the whole address space for a new user namespace, so that it can
		// write the ID maps before exec. The caller writes them after it.
		Cloneflags: namespaces | syscall.CLONE_VM | syscall.CLONE_VFORK,
		// Away from the user's terminal and its signals.
		Setsid: true,
	}
	if namespaces != 0 {
		system.AmbientCaps = capabilities
	}
	return syscall.ForkExec("/proc/self/exe", []string{name}, &syscall.ProcAttr{
		Dir: "/",
		// With more, Go makes threads that the set-up has no use for.
		Env: []string{"GOMAXPROCS=1"},
		// Its standard streams are all the channel, so that it holds none of ours.
		Files: []uintptr{uintptr(channel), uintptr(channel), uintptr(channel)},
		Sys:   system,
	})
}
