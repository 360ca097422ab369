package initproc

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// A lodger has these to itself, and shares the others.
	ownNamespaces    = unix.CLONE_NEWNS | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	sharedNamespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET
)

// Spawn returns a first process, which waits for its plan unless it has [Sandbox.Ahead].
func Spawn() (*Sandbox, error) {
	if s := takeSpare(); s != nil {
		return s, nil
	}
	return SpawnAnew()
}

// SpawnAnew is Spawn that takes no spare.
func SpawnAnew() (*Sandbox, error) { return spawn(processName, sharedNamespaces|ownNamespaces) }

// SpawnBare is Spawn with no namespaces. The plan's mounts are left out.
func SpawnBare() (*Sandbox, error) { return spawn(bareName, 0) }

// newSandbox also returns the other end of its channel, for the caller to close.
func newSandbox() (s *Sandbox, end int, err error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, -1, err
	}
	return &Sandbox{
		channel: channel{os.NewFile(uintptr(pair[0]), "sandbox")},
		Stopped: make(chan struct{}, 1), Done: make(chan struct{}), Left: make(chan Exit, 1), refreshed: make(chan unix.Errno, 1),
	}, pair[1], nil
}

func startSelf(name string, namespaces uintptr, end int) (pid int, err error) {
	// Any other capability is lost at exec.
	capabilities := append([]uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SETPCAP, unix.CAP_SYS_PTRACE}, rootKeeps...)
	if namespaces == 0 {
		capabilities = nil
	}
	// Its standard streams are the channel too, so that it holds none of ours.
	return syscall.ForkExec("/proc/self/exe", []string{name}, &syscall.ProcAttr{
		Dir: "/", Env: []string{"GOMAXPROCS=2"}, Files: []uintptr{uintptr(end), uintptr(end), uintptr(end)},
		Sys: &syscall.SysProcAttr{
			// Go copies the whole address space for a new user namespace, so that it can
			// write the ID maps before exec. They are written after it here.
			Cloneflags: namespaces | unix.CLONE_VM | unix.CLONE_VFORK,
			// Away from the user's terminal and its signals.
			Setsid:      true,
			AmbientCaps: capabilities,
		},
	})
}

func spawn(name string, namespaces uintptr) (*Sandbox, error) {
	s, end, err := newSandbox()
	if err != nil {
		return nil, err
	}
	defer unix.Close(end)
	s.alone = name == processName
	if s.pid, err = startSelf(name, namespaces, end); err == nil && namespaces != 0 {
		err = s.mapIDs()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("create namespaces: %w", err), s.Close())
	}
	// When memory runs out the kernel should pick the command, not the user's editor.
	_ = s.set("oom_score_adj", "1000")
	return s, nil
}

// mapIDs gives the user the same IDs inside. Root gets all, to work on files of
// any owner as it does outside.
func (s *Sandbox) mapIDs() error {
	if os.Geteuid() == 0 && s.set("uid_map", ownRanges("uid_map")) == nil {
		return s.set("gid_map", ownRanges("gid_map"))
	}
	return errors.Join(
		s.set("setgroups", "deny"),
		s.set("uid_map", fmt.Sprintf("%d %[1]d 1", os.Geteuid())),
		s.set("gid_map", fmt.Sprintf("%d %[1]d 1", os.Getegid())),
	)
}

func ownRanges(file string) (ranges string) {
	data, _ := os.ReadFile("/proc/self/" + file)
	for fields := strings.Fields(string(data)); len(fields) >= 3; fields = fields[3:] {
		ranges += fields[0] + " " + fields[0] + " " + fields[2] + "\n"
	}
	return ranges
}

func (s *Sandbox) set(file, value string) error {
	fd, err := unix.Open(fmt.Sprintf("/proc/%d/%s", s.pid, file), unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_, err = unix.Write(fd, []byte(value))
		_ = unix.Close(fd)
	}
	return os.NewSyscallError("write "+file, err)
}
