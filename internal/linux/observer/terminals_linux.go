package observer

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// A bare sandbox has the host's /dev/pts, where the user's own terminals are.
// Landlock opens none of them, and the observer those that the command made.

// terminalOf is for the calls that unlock and open the far end of a pty.
func (o *Observer) terminalOf(r *request) answer {
	index := func() string {
		info, _ := os.ReadFile(r.proc("fdinfo/" + strconv.Itoa(int(int32(r.Args[0])))))
		_, rest, _ := strings.Cut(string(info), "\ntty-index:\t")
		return strings.TrimSpace(rest)
	}
	number := index()
	path := "/dev/pts/" + number
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return proceed
	}
	// Again, as the number may have been another terminal's in between.
	if number == "" || index() != number || !o.Listener.Waiting(r.ID) {
		_ = unix.Close(fd)
		return proceed
	}
	if old, known := o.Bare.terminals[path]; known {
		_ = unix.Close(old)
	}
	if o.Bare.terminals[path] = fd; uint32(r.Args[1]) == unix.TIOCSPTLCK {
		return proceed
	}
	r.how.flags = r.Args[2]
	return o.reopen(r, fd)
}

// ownTerminal returns a descriptor for a pty that the command made or was given, or -1.
func (o *Observer) ownTerminal(path string) int {
	var stat unix.Stat_t
	if fd, made := o.Bare.terminals[path]; made && unix.Fstat(fd, &stat) == nil && stat.Nlink > 0 {
		return fd
	}
	return -1
}

// foreignDevice reports whether the command has no business with this file in /dev.
func (o *Observer) foreignDevice(p *place) bool {
	return !p.is(unix.S_IFDIR) && !p.is(unix.S_IFLNK) && !slices.Contains(mounts.HarmlessDevices, p.path) &&
		!strings.HasSuffix(p.path, "/ptmx") && o.ownTerminal(p.path) < 0
}

func (o *Observer) openTerminal(r *request, p *place) answer {
	if fd := o.ownTerminal(p.path); fd >= 0 && (r.action == actOpen || r.action == actCreat) {
		return o.reopen(r, fd)
	}
	return proceed
}

// reopen fails once the pty is gone, even if another has its number by then.
func (o *Observer) reopen(r *request, terminal int) answer {
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(terminal), int(r.how.flags&(unix.O_ACCMODE|unix.O_NONBLOCK))|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(fd)
	o.Listener.ReturnFile(r.ID, fd, r.how.has(unix.O_CLOEXEC))
	return answered
}
