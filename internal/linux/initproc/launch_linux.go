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
	// listener is the seccomp filter's, or -1. It is set once confine has returned.
	listener int
	ruleset  chan landlock.Ruleset
	confined chan error
	start    chan struct{}
	started  chan child
}

// A child is the command's process, or the status that stands in for one that could not start.
type child struct {
	pid    int
	status unix.WaitStatus
}

// newLauncher starts on what needs no view of the files.
func (p *process) newLauncher() *launcher {
	l := &launcher{
		listener: -1,
		ruleset:  make(chan landlock.Ruleset, 1),
		confined: make(chan error),
		start:    make(chan struct{}),
		started:  make(chan child),
	}
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with this function
		l.confined <- p.confineThread(l)
		<-l.start
		l.started <- p.startCommand()
	}()
	return l
}

// confine opens the rules' files from this thread, since the launcher's syscalls already wait for an observer.
func (l *launcher) confine(ruleset landlock.Ruleset, rules landlock.Rules) error {
	if err := ruleset.Finish(rules); err != nil {
		return err
	}
	l.ruleset <- ruleset
	return <-l.confined
}

func (l *launcher) launch() child {
	close(l.start)
	return <-l.started
}

func (p *process) confineThread(l *launcher) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	if err := p.dropCapabilities(); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := p.installFilter(l); err != nil {
		return err
	}
	ruleset := <-l.ruleset
	// With no broker, nothing could open a file that comes late.
	if l.listener < 0 && p.plan.Landlock.FileReads.Limited() {
		if err := ruleset.AllowAllFileReads(); err != nil {
			return err
		}
	}
	return ruleset.Enforce()
}

func (p *process) installFilter(l *launcher) (err error) {
	if !p.plan.Listen {
		return p.plan.Filter.Install()
	}
	l.listener, err = p.plan.Filter.Listen()
	if errors.Is(err, seccomp.ErrBusy) && len(p.plan.Fallback) > 0 {
		return p.plan.Fallback.Install()
	}
	return err
}

// rootKeeps is root's say over files, users and its own processes, all of which the mounts and namespaces bound.
var rootKeeps = []uintptr{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID,
	unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_KILL, unix.CAP_NET_BIND_SERVICE,
}

// allowedCapabilities returns the set that the command may have.
func (p *process) allowedCapabilities() (allowed uint32) {
	if !p.plan.Mounts.Superuser {
		return 0
	}
	for _, capability := range rootKeeps {
		allowed |= 1 << capability
	}
	if p.role == noNamespaces {
		// Nothing bounds those there. With the last, a set-user-ID file would stay one when it is rewritten.
		allowed &^= 1<<unix.CAP_KILL | 1<<unix.CAP_NET_BIND_SERVICE | 1<<unix.CAP_FSETID
	}
	return allowed
}

func (p *process) dropCapabilities() error {
	var had [2]unix.CapUserData
	if err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &had[0]); err != nil {
		return err
	}
	keep := p.allowedCapabilities() & had[0].Permitted
	for capability := range 64 {
		if uint64(keep)&(1<<capability) != 0 {
			continue
		}
		err := unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			break // past the last that this kernel has
		}
		if errors.Is(err, unix.EPERM) && p.role == noNamespaces {
			break // the bounding set cannot shrink, and no_new_privs keeps it from counting
		}
		if err != nil {
			return err
		}
	}
	// With nothing inheritable, the ambient set is emptied too.
	sets := [2]unix.CapUserData{{Effective: keep, Permitted: keep}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
}

// startCommand does as a shell does, also if the command cannot be started.
func (p *process) startCommand() child {
	if slack := p.command.TimerSlack; slack != 0 {
		_ = unix.Prctl(unix.PR_SET_TIMERSLACK, uintptr(slack), 0, 0, 0) // it cannot fail
	}
	p.plan.CPUs.Restore(0)
	args := p.command.Args
	path, err := lookPath(args[0], p.command.Env)
	if err != nil {
		return p.notStarted(path, err)
	}
	pid, err := p.forkExec(path, args)
	if errors.Is(err, unix.ENOEXEC) && isText(path) {
		pid, err = p.forkExec("/bin/sh", append([]string{"sh", path}, args[1:]...))
	}
	if err != nil {
		return p.notStarted(path, err)
	}
	return child{pid: pid}
}

// forkExec starts a process under RLIMIT_NPROC, which stops a fork bomb between two samples.
// This process must not stay under it: Go aborts if it cannot make a thread.
func (p *process) forkExec(path string, args []string) (int, error) {
	var own unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NPROC, &own); err != nil {
		return 0, err
	}
	limit := min(own.Cur, uint64(p.processLimit()))
	if err := unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: own.Max}); err != nil {
		return 0, err
	}
	// This is the execve of the command: syscall.ForkExec, into the run's cgroup if it has one.
	pid, err := p.cgroup.ForkExec(path, args, &syscall.ProcAttr{
		Env:   p.command.Env,
		Files: p.descriptors(),
		Sys:   &syscall.SysProcAttr{Setpgid: true, Foreground: p.terminal >= 0, Ctty: p.terminal},
	})
	if err == nil {
		_ = unix.Prlimit(pid, unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}, nil) // it may have exited
	}
	_ = unix.Setrlimit(unix.RLIMIT_NPROC, &own) // back under an unchanged hard limit
	return pid, err
}

// processLimit lies above the policy's, so that a sample sees the excess.
func (p *process) processLimit() int {
	const slack = 32
	// The kernel counts the threads of other runs or programs too, also of those that come later.
	const later = 1024
	limit := p.command.MaxProcs + slack
	switch p.role {
	case noNamespaces:
		return limit + proctree.HostThreads() + later
	case sharedNamespaces:
		return limit + proctree.Threads() + later
	default:
		return limit
	}
}

// notStarted tells the command's stderr why, and returns a shell's exit code for that.
func (p *process) notStarted(path string, err error) child {
	code, reason := 126, err.Error()
	if errors.Is(err, unix.ENOENT) {
		code, reason = 127, "command not found"
		if path != "" && unix.Access(path, unix.F_OK) == nil {
			reason = "its interpreter was not found"
		}
	}
	_, _ = unix.Write(p.streams[2], fmt.Appendf(nil, "cordon: %.200q: %s\n", p.command.Args[0], reason))
	return child{status: unix.WaitStatus(code << 8)}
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
		path := dir + "/" + name
		// First, as the listener sees this call also where there are tripwires.
		err := unix.Access(path, unix.X_OK)
		var stat unix.Stat_t
		if errors.Is(err, unix.ENOENT) || unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT == unix.S_IFDIR {
			continue
		}
		if err == nil {
			return path, nil
		}
		failure = unix.EACCES
	}
	return "", failure
}

func isText(path string) bool {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	head := make([]byte, 80)
	n, err := unix.Read(fd, head)
	return err == nil && !strings.Contains(string(head[:n]), "\x00")
}
