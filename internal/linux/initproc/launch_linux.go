package initproc

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/proctree"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A launcher is a thread that has given up all that the command must not have.
// Go cannot run code between fork and exec, but capabilities, Landlock and
// seccomp belong to a thread, and a child inherits them from the one that forks.
type launcher struct {
	listener int
	ruleset  chan landlock.Ruleset
	confined chan error
	start    chan struct{}
	started  chan launch
}

// A launch is the command's process, or the status that stands in for one.
type launch struct {
	pid    int
	status unix.WaitStatus
}

// newLauncher starts on what needs no view of the files.
func (p *process) newLauncher() *launcher {
	l := &launcher{listener: -1, ruleset: make(chan landlock.Ruleset, 1), confined: make(chan error), start: make(chan struct{}), started: make(chan launch)}
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this function
		err := p.filterThread(l)
		if err == nil {
			err = (<-l.ruleset).Enforce()
		}
		l.confined <- err
		<-l.start
		l.started <- p.launch()
	}()
	return l
}

// confine opens the rules' files from this thread, since the launcher's calls already wait for an observer.
func (l *launcher) confine(rules landlock.Rules) error {
	ruleset, err := landlock.Compile(rules)
	if err != nil {
		return err
	}
	l.ruleset <- ruleset
	return <-l.confined
}

func (p *process) filterThread(l *launcher) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	if err := dropCapabilities(p.plan.Mounts.Superuser, p.bare); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if !p.plan.Listen {
		return p.plan.Filter.Install()
	}
	var err error
	l.listener, err = p.plan.Filter.Listen()
	if errors.Is(err, seccomp.ErrBusy) && len(p.plan.Fallback) > 0 {
		return p.plan.Fallback.Install()
	}
	return err
}

// rootKeeps is root's say over files, users and its own processes, all of which
// the mounts and namespaces bound.
var rootKeeps = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID,
	unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_KILL, unix.CAP_NET_BIND_SERVICE,
}

func dropCapabilities(superuser, bare bool) error {
	var keep uint32
	if superuser {
		for _, capability := range rootKeeps {
			keep |= 1 << capability
		}
	}
	var had [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &had[0]); err != nil {
		return err
	}
	if keep &= had[0].Permitted; bare {
		// Nothing bounds those there. With the last, a set-user-ID file would stay one when it is rewritten.
		keep &^= 1<<unix.CAP_KILL | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_FSETID
	}
	for capability := range 64 {
		if uint64(keep)&(1<<capability) != 0 {
			continue
		}
		err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0)
		// Past the last that this kernel has. Where the set cannot shrink, no_new_privs keeps it from counting.
		if errors.Is(err, unix.EINVAL) || bare && errors.Is(err, unix.EPERM) {
			break
		}
		if err != nil {
			return err
		}
	}
	// With nothing inheritable, the ambient set is emptied too.
	sets := [2]unix.CapUserData{{Effective: keep, Permitted: keep}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}

// launch starts the command. If it cannot, it does as a shell does.
func (p *process) launch() launch {
	attr := &syscall.ProcAttr{
		Env:   p.command.Env,
		Files: []uintptr{uintptr(p.streams[0]), uintptr(p.streams[1]), uintptr(p.streams[2])},
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: p.terminal >= 0, Ctty: p.terminal},
	}
	pid, room := 0, p.command.MaxProcs
	// The kernel counts those of other runs or programs too, also of the ones that come later.
	const later = 1024
	if p.bare {
		room += proctree.HostThreads() + later
	} else if p.lodger {
		room += proctree.Threads() + later
	}
	path, err := lookPath(p.command.Args[0], p.command.Env)
	if err == nil {
		pid, err = p.forkWithin(room, path, p.command.Args, attr)
	}
	if errors.Is(err, unix.ENOEXEC) && isText(path) {
		pid, err = p.forkWithin(room, "/bin/sh", append([]string{"sh", path}, p.command.Args[1:]...), attr)
	}
	if err == nil {
		return launch{pid: pid}
	}
	code, reason := 126, err.Error()
	if errors.Is(err, unix.ENOENT) {
		code, reason = 127, "command not found"
		if path != "" && unix.Access(path, unix.F_OK) == nil {
			reason = "its interpreter was not found"
		}
	}
	_, _ = unix.Write(p.streams[2], fmt.Appendf(nil, "cordon: %.200q: %s\n", p.command.Args[0], reason))
	return launch{status: unix.WaitStatus(code << 8)}
}

func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	search := "/usr/local/bin:/usr/bin:/bin"
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		}
	}
	failure := unix.ENOENT
	for dir := range strings.SplitSeq(search, ":") {
		if dir == "" {
			dir = "."
		}
		var stat unix.Stat_t
		if path := dir + "/" + name; unix.Stat(path, &stat) == nil && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			if unix.Access(path, unix.X_OK) == nil {
				return path, nil
			}
			failure = unix.EACCES
		}
	}
	return "", failure
}

func isText(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	start := make([]byte, 80)
	n, err := unix.Read(fd, start)
	return err == nil && !strings.Contains(string(start[:n]), "\x00")
}

// forkWithin starts a process under RLIMIT_NPROC, which stops a fork bomb
// between two samples. It lies above maxProcs so that a sample sees the excess.
// This process must not stay under it: Go aborts if it cannot make a thread.
func (p *process) forkWithin(maxProcs int, path string, args []string, attr *syscall.ProcAttr) (int, error) {
	const slack = 32
	var own unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &own); err != nil {
		return 0, err
	}
	limit := min(own.Cur, uint64(maxProcs)+slack)
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: own.Max}); err != nil {
		return 0, err
	}
	pid, err := p.group.ForkExec(path, args, attr)
	if err == nil {
		_ = unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}, nil) // it may have exited
	}
	_ = unix.Setrlimit(unix.RLIMIT_NPROC, &own) // back under an unchanged hard limit
	return pid, err
}
