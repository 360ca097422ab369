package initproc

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/startup"
	"github.com/cordon-run/cordon/internal/kernel/cgroup"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/linux/tripwire"
)

// init takes over a process that package selfexec has started, and returns in any other.
func init() {
	r, ours := ownRole()
	if !ours {
		return
	}
	startup.GrowStack()
	parent := channel{os.Stdin}
	var err error
	if r == namespaceHolder {
		addProcessors()
		err = holdNamespaces(parent)
	} else {
		p := &process{role: r, parent: parent, terminal: -1, tripSocket: -1}
		err = p.run()
	}
	if err != nil {
		_ = parent.send(&setupFailed{Err: newSetupError(err)})
	}
	unix.Exit(0)
}

// A process is the init process itself.
type process struct {
	role     role
	parent   channel
	plan     *Plan
	command  *Command
	cgroup   *cgroup.Handle // nil if limits are sampled
	overlays *mounts.Overlays
	view     *mounts.View
	// tripwires is nil, and tripSocket -1, if the run has none.
	tripwires  *mounts.Tripwires
	tripSocket int
	streams    [3]int
	extra      []int // the files of Command.Extra
	terminal   int   // the command's side of the private terminal
	// commandPID is zero until the command has started.
	commandPID atomic.Int64
	killing    sync.Once
}

// run builds the boundary, waits for the parent's word, and supervises the command.
func (p *process) run() error {
	if err := nameAndCloseOnExec(); err != nil {
		return err
	}
	server := p.openTripwires()
	sockets, err := p.assumeRole()
	if err != nil {
		return err
	}
	network, err := netns.Diagnostics()
	if err != nil {
		return fmt.Errorf("open a socket for diagnostics: %w", err)
	}

	if err := p.receivePlan(); err != nil {
		return err
	}
	// Not earlier, or the parent could not have written this process's ID maps.
	if err := closeToDebuggers(); err != nil {
		return err
	}
	p.startTripwires(server)
	// Its thread installs the seccomp filter while this one mounts.
	launcher := p.newLauncher()
	ruleset, err := landlock.Begin(p.plan.Landlock)
	if err != nil {
		return err
	}
	if err := p.buildView(); err != nil {
		return err
	}
	// Landlock's rules are tied to files, so those for the view come after the mounts.
	if err := launcher.confine(ruleset, p.plan.Landlock); err != nil {
		return err
	}

	passed, err := p.receiveCommand()
	if err != nil {
		return err
	}
	// Only now, or the directory would be the one under the mounts.
	if err := unix.Chdir(p.command.Dir); err != nil {
		return fmt.Errorf("enter %s: %w", p.command.Dir, err)
	}
	master, err := p.openStreams(passed)
	if err != nil {
		return fmt.Errorf("open the command's streams: %w", err)
	}
	if err := p.sendReady(network, launcher.listener, master, sockets); err != nil {
		return err
	}

	addProcessors()
	m, _, err := p.parent.receive()
	if _, ok := m.(*start); !ok {
		return err
	}
	return p.supervise(launcher)
}

// addProcessors must come before a fork. That holds one of Go's processors until the child's execve,
// which can wait for the broker, and the broker for this process.
func addProcessors() { runtime.GOMAXPROCS(tripwire.Processors) }

// nameAndCloseOnExec names this process for ps, and keeps the parent's stray descriptors away from the command.
func nameAndCloseOnExec() error {
	_ = unix.Prctl(unix.PR_SET_NAME, uintptr(unsafe.Pointer(unsafe.StringData("cordon\x00"))), 0, 0, 0)
	return unix.CloseRange(0, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
}

func closeToDebuggers() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("close this process to debuggers: %w", err)
	}
	return nil
}

// assumeRole returns the sockets of a network that is the run's own, and -1 for any other.
func (p *process) assumeRole() (netns.Sockets, error) {
	if p.role == ownNamespaces {
		dropHandlers()
		return netns.Raise()
	}
	// It is not PID 1, so it must ask to survive signals and to adopt orphans.
	catchSignals()
	return netns.Sockets{Names: -1, Relay: -1}, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// receivePlan starts on the tool caches if they come first.
func (p *process) receivePlan() error {
	for p.plan == nil {
		m, files, err := p.parent.receive()
		if err != nil {
			return err
		}
		switch m := m.(type) {
		case *Plan:
			p.plan = m
		case *cacheList:
			if err := p.startOverlays(m.Caches, files); err != nil {
				return err
			}
		default:
			return unexpected(m)
		}
	}
	return nil
}

func (p *process) buildView() (err error) {
	if p.role == noNamespaces {
		p.view = &mounts.View{}
		p.view.Root, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
		return err
	}
	if p.overlays != nil {
		p.overlays.Wait()
	}
	// Placeholders get exactly their modes, and the command the user's umask.
	umask := unix.Umask(0)
	p.view, err = mounts.Build(p.plan.Mounts, p.overlays, p.tripwires)
	unix.Umask(umask)
	if err != nil {
		return err
	}
	return p.sendHeld()
}

func (p *process) receiveCommand() (streams []int, err error) {
	m, files, err := p.parent.receive()
	if err != nil {
		return nil, err
	}
	command, ok := m.(*Command)
	if !ok {
		return nil, unexpected(m)
	}
	p.command = command
	if command.SetsUmask {
		unix.Umask(command.Umask)
	}
	p.useCacheFallbacks()
	if !command.Cgroup {
		return files, nil
	}
	p.cgroup, err = cgroup.Open(files[0])
	return files[1:], err
}

func (p *process) sendReady(network, listener, master int, sockets netns.Sockets) error {
	files := []int{p.view.Root, network, listener, master, sockets.Names, sockets.Relay, p.tripSocket}
	files = slices.DeleteFunc(files, func(fd int) bool { return fd < 0 })
	files = append(files, p.view.Layers...)
	err := p.parent.send(&ready{
		HasListener:    listener >= 0,
		HasTerminal:    master >= 0,
		HasSockets:     sockets.Names >= 0,
		HasTripwires:   p.tripSocket >= 0,
		SkippedOverlay: len(p.view.Skipped) > 0,
	}, files...)
	// With no copy of the listener left here, observed syscalls fail as soon as the parent is gone.
	closeAll(files[1:])
	return err
}

// supervise runs the command, and reports once it and all that it left behind are gone.
func (p *process) supervise(l *launcher) error {
	go p.serveParent()
	var command child
	withoutCollection(func() { command = l.launch() })
	p.commandPID.Store(int64(command.pid))
	closeAll(p.streams[:])
	closeAll(p.extra)

	limits := &limiter{process: p}
	if command.pid != 0 {
		p.takeBackCPUs()
		go limits.keepChecking()
		if p.role != noNamespaces {
			go p.view.KeepCovering()
		}
		if p.command.Lasting {
			time.AfterFunc(longCommand, limits.stay)
		}
		command.status = p.waitFor(command.pid)
	}
	if anyLeft() {
		limits.check() // a command that gives up on a failed fork is over its limit now
		switch {
		case p.command.Lasting:
			// The daemon decides whether they may go on. If it is gone, serveParent ends them.
			limits.background.Store(true)
			p.view.Rest()
			time.AfterFunc(settled, ShedPages)
			_ = p.parent.send(&commandExited{Exit: limits.exit(command.status)})
		case p.role == noNamespaces:
			p.signalAll(unix.SIGKILL)
		default: // reapAll kills them
		}
	}
	p.reapAll()
	return p.parent.send(&allExited{Exit: limits.exit(command.status)})
}

// serveParent carries out the parent's requests. When the parent is gone, so are the run's processes.
func (p *process) serveParent() {
	for {
		m, _, err := p.parent.receive()
		if err != nil {
			break
		}
		if request, ok := m.(*sendSignal); ok {
			go p.signal(request.Signal, request.All)
			continue
		}
		_ = p.parent.send(&reply{Errno: errnoOf(p.remount(m))})
	}
	if p.role == ownNamespaces {
		unix.Exit(1) // the kernel ends a PID namespace with its first process
	}
	p.signalAll(unix.SIGKILL)
}

// waitFor reaps orphans until the command itself ends.
func (p *process) waitFor(command int) unix.WaitStatus {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(everyone, &status, unix.WUNTRACED|unix.WALL, nil)
		if err != nil || pid != command {
			continue
		}
		if status.Exited() || status.Signaled() {
			return status
		}
		_ = p.parent.send(&stopped{})
	}
}

// anyLeft reaps the processes that have ended, and reports whether others live.
func anyLeft() bool {
	for {
		pid, err := unix.Wait4(everyone, nil, unix.WALL|unix.WNOHANG, nil)
		if pid == 0 || errors.Is(err, unix.ECHILD) {
			return pid == 0
		}
	}
}

// reapAll returns when no process of the run is left.
func (p *process) reapAll() {
	for {
		if p.role == ownNamespaces {
			_ = unix.Kill(everyone, unix.SIGKILL)
		}
		if _, err := unix.Wait4(everyone, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			return
		}
	}
}
