package sandboxinit

import (
	"fmt"
	"math"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/environ"
	"github.com/cordon-run/cordon/internal/mounts"
	"github.com/cordon-run/cordon/internal/sandboxnet"
	"github.com/cordon-run/cordon/internal/sockdiag"
)

const processName = "cordon-init"

func init() {
	if len(os.Args) != 1 || os.Args[0] != processName || os.Getpid() != 1 {
		return
	}
	p := &process{channel: channel{os.Stdin}, terminal: -1}
	if err := p.run(); err != nil {
		_ = p.channel.send(message{kind: kindFailed, values: [5]int64{errnoOf(err)}, text: err.Error()})
	}
	unix.Exit(0)
}

// A process is the first process itself.
type process struct {
	channel  channel
	plan     Plan
	view     *mounts.View
	streams  [3]int
	terminal int // the command's side of the private terminal
}

func (p *process) run() error {
	if err := shield(); err != nil {
		return err
	}
	sockets, err := sandboxnet.Raise()
	if err != nil {
		return err
	}
	network, err := sockdiag.Open()
	if err != nil {
		return fmt.Errorf("open a socket for diagnostics: %w", err)
	}
	passed, err := p.receivePlan()
	if err != nil {
		return err
	}
	// Not earlier, or the parent could not have written this process's ID maps.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("close this process to debuggers: %w", err)
	}
	// Placeholders get exactly their modes, and the command the user's mask.
	mask := unix.Umask(0)
	if p.view, err = mounts.Build(p.plan.Mounts); err != nil {
		return err
	}
	unix.Umask(mask)
	for _, skipped := range p.view.Skipped {
		for _, instead := range p.plan.Instead {
			if instead.Overlay == skipped {
				p.plan.Env = environ.Set(p.plan.Env, instead.Name, instead.Value)
			}
		}
	}
	// Only now, or the folder would be the one under the mounts.
	if err := unix.Chdir(p.plan.Dir); err != nil {
		return fmt.Errorf("enter %s: %w", p.plan.Dir, err)
	}
	master, err := p.openStreams(passed)
	if err != nil {
		return fmt.Errorf("open the command's streams: %w", err)
	}
	launcher, err := p.confine()
	if err != nil {
		return err
	}
	files := slices.DeleteFunc([]int{p.view.Root, int(network), sockets.Names, sockets.Relay, launcher.listener, master}, func(fd int) bool { return fd < 0 })
	values := [5]int64{flag(launcher.listener >= 0), flag(master >= 0), flag(len(p.view.Skipped) > 0)}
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

// shield keeps the command away from this process, and the parent's stray
// descriptors away from the command.
func shield() error {
	_ = unix.Prctl(unix.PR_SET_NAME, uintptr(unsafe.Pointer(unsafe.StringData("cordon\x00"))), 0, 0, 0)
	// A first process gets only the signals that it handles, and Go handles all.
	// SIGURG and 32 to 34 are the runtime's own.
	var defaultAction [4]uintptr
	for signal := uintptr(1); signal <= 64; signal++ {
		if signal != uintptr(unix.SIGURG) && (signal < 32 || signal > 34) {
			_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
		}
	}
	return unix.CloseRange(0, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
}

func (p *process) receivePlan() (streams []int, err error) {
	m, err := p.channel.receive()
	if err != nil {
		return nil, err
	}
	return m.unpack(&p.plan)
}

// openStreams returns the master of the private terminal, or -1.
func (p *process) openStreams(passed []int) (master int, err error) {
	master = -1
	if slices.Contains(p.plan.Streams[:], Terminal) {
		if master, p.terminal, err = openTerminal(); err != nil {
			return -1, err
		}
	}
	for i, stream := range p.plan.Streams {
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
