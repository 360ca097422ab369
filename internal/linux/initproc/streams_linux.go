package initproc

import (
	"slices"

	"golang.org/x/sys/unix"
)

// openStreams returns the master of the private terminal, or -1.
func (p *process) openStreams(passed []int) (master int, err error) {
	master = -1
	if slices.Contains(p.command.Streams[:], Terminal) {
		master, p.terminal, err = openTerminal()
		if err != nil {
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
	p.extra = passed
	return master, nil
}

// descriptors returns the command's files by their numbers.
func (p *process) descriptors() []uintptr {
	const closed = ^uintptr(0)
	files := []uintptr{uintptr(p.streams[0]), uintptr(p.streams[1]), uintptr(p.streams[2])}
	for i, number := range p.command.Extra {
		for len(files) <= number {
			files = append(files, closed)
		}
		files[number] = uintptr(p.extra[i])
	}
	return files
}

// openTerminal makes this process the leader of the terminal's session, as a
// shell is. The kernel would not suspend a command that led the session itself.
func openTerminal() (master, terminal int, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err = unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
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
