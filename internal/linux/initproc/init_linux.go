package initproc

import (
	"fmt"
	"math"
	"os"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/kernel/cgroup"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/netns"
)

// The names by which a process learns its part.
const (
	processName = "cordon-init"
	commonsName = "cordon-commons"
	lodgerName  = "cordon-run"
	bareName    = "cordon-bare"
)

func init() {
	if len(os.Args) != 1 {
		return
	}
	p := &process{channel: channel{os.Stdin}, terminal: -1}
	var err error
	switch name := os.Args[0]; {
	case name == processName && os.Getpid() == 1:
		err = p.run()
	case name == commonsName && os.Getpid() == 1:
		err = holdCommons(p.channel)
	case name == lodgerName && os.Getppid() == 1:
		p.lodger = true
		err = p.run()
	case name == bareName && startedByParent():
		p.lodger, p.bare = true, true
		err = p.run()
	default:
		return
	}
	if err != nil {
		_ = p.channel.send(message{kind: kindFailed, values: [5]int64{errnoOf(err)}, text: err.Error()})
	}
	unix.Exit(0)
}

func startedByParent() bool {
	peer, err := unix.GetsockoptUcred(0, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && int(peer.Pid) == os.Getppid()
}

// A process is the first process itself.
type process struct {
	channel  channel
	plan     Plan
	command  Command
	group    *cgroup.Handle
	overlays *mounts.Overlays
	view     *mounts.View
	streams  [3]int
	terminal int // the command's side of the private terminal
	// lodger is set if it shares its namespaces with other runs, and bare too if they are the host's.
	lodger, bare bool
	ending       sync.Once
}

func (p *process) run() error {
	sockets, err := p.moveIn()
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
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("close this process to debuggers: %w", err)
	}
	launcher := p.newLauncher()
	if err := p.finishOverlays(); err != nil {
		return err
	}
	if err := p.buildView(); err != nil {
		return err
	}
	if err := p.sendHeld(); err != nil {
		return err
	}
	if err := launcher.confine(p.plan.Landlock); err != nil {
		return err
	}
	passed, err := p.receiveCommand()
	if err != nil {
		return err
	}
	// Only now, or the folder would be the one under the mounts.
	if err := unix.Chdir(p.command.Dir); err != nil {
		return fmt.Errorf("enter %s: %w", p.command.Dir, err)
	}
	master, err := p.openStreams(passed)
	if err != nil {
		return fmt.Errorf("open the command's streams: %w", err)
	}
	files := slices.DeleteFunc([]int{p.view.Root, network, launcher.listener, master, sockets.Names, sockets.Relay}, func(fd int) bool { return fd < 0 })
	files = append(files, p.view.Layers...)
	values := [5]int64{flag(launcher.listener >= 0), flag(master >= 0), flag(len(p.view.Skipped) > 0), flag(!p.lodger)}
	if err := p.channel.send(message{kind: kindReady, values: values, files: files}); err != nil {
		return err
	}
	// With no copy left here, observed calls fail as soon as the parent is gone.
	closeAll(files[1:])
	if m, err := p.channel.receive(); err != nil || m.kind != kindStart {
		return err
	}
	return p.supervise(launcher)
}

func (p *process) buildView() (err error) {
	if p.bare {
		p.view = &mounts.View{}
		p.view.Root, err = unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
		return err
	}
	// Placeholders get exactly their modes, and the command the user's mask.
	defer unix.Umask(unix.Umask(0))
	p.view, err = mounts.Build(p.plan.Mounts, p.overlays)
	return err
}

// moveIn returns the sockets of the network, or -1 for those of a commons.
func (p *process) moveIn() (netns.Sockets, error) {
	if err := shield(); err != nil {
		return netns.Sockets{}, err
	}
	if !p.lodger {
		dropHandlers()
		return netns.Raise()
	}
	catchSignals()
	return netns.Sockets{Names: -1, Relay: -1}, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}

// shield keeps the parent's stray descriptors away from the command.
func shield() error {
	_ = unix.Prctl(unix.PR_SET_NAME, uintptr(unsafe.Pointer(unsafe.StringData("cordon\x00"))), 0, 0, 0)
	return unix.CloseRange(0, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
}

func (p *process) receiveCommand() (streams []int, err error) {
	if streams, err = p.channel.receiveValue(&p.command); err != nil {
		return nil, err
	}
	if p.lodger && !p.bare {
		unix.Umask(p.command.Umask)
	}
	for _, instead := range p.command.Instead {
		if slices.Contains(p.view.Skipped, instead.Overlay) {
			p.command.Env = environ.Set(p.command.Env, instead.Name, instead.Value)
		}
	}
	if !p.command.Cgroup {
		return streams, nil
	}
	p.group, err = cgroup.Open(streams[0])
	return streams[1:], err
}

// openStreams returns the master of the private terminal, or -1.
func (p *process) openStreams(passed []int) (master int, err error) {
	master = -1
	if slices.Contains(p.command.Streams[:], Terminal) {
		if master, p.terminal, err = openTerminal(); err != nil {
			return -1, err
		}
	}
	for i, stream := range p.command.Streams {
		switch stream {
		case Passed:
			p.streams[i], passed = passed[0], passed[1:]
		case Terminal:
			p.streams[i], err = unix.FcntlInt(uintptr(p.terminal), unix.F_DUPFD_CLOEXEC, 0)
		case Null:
			p.streams[i], err = unix.Open("/dev/null", unix.O_RDWR|unix.O_CLOEXEC, 0)
		}
		if err != nil {
			return -1, err
		}
	}
	return master, nil
}

// openTerminal makes this process the leader of the terminal's session, as a
// shell is. The kernel would not suspend a command that led the session itself.
func openTerminal() (master, terminal int, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	if master, err = unix.Open("/dev/ptmx", flags, 0); err != nil {
		return -1, -1, err
	}
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return -1, -1, err
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return -1, -1, errno
	}
	return master, int(peer), unix.IoctlSetInt(int(peer), unix.TIOCSCTTY, 0)
}

func closeAll(fds []int) {
	for _, fd := range fds {
		_ = unix.Close(fd)
	}
}
