package observer

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// Opening a file that exists leaves no receipt, so the observer opens the usual ones
// for the command. Whatever it cannot open exactly as the command would proceeds.

// openExisting opens the call's target, which stat describes.
func (o *Observer) openExisting(r *request, stat *unix.Stat_t) answer {
	if r.action != actOpen && r.action != actCreat || !o.opensAlike(r) {
		return proceed
	}
	path := r.target.path
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return answer(unix.EISDIR)
	case unix.S_IFREG, unix.S_IFIFO:
		if o.Bare != nil && paths.Within(path, "/proc") {
			return answer(unix.EACCES) // as Landlock would
		}
		if !r.target.Write || o.Rules.SpellsHidden(path) {
			return proceed
		}
		// Closing a file drops this process's locks on it, and the program around
		// Cordon may have a database there. Those are not opened to write alone.
		if r.how.flags&unix.O_ACCMODE != unix.O_WRONLY && openInThisProcess(stat) {
			return proceed
		}
		// It would wait for a writer, which the observer's open does not.
		if stat.Mode&unix.S_IFMT == unix.S_IFIFO && r.how.flags&unix.O_ACCMODE == unix.O_RDONLY {
			return proceed
		}
	case unix.S_IFCHR:
		if path == "/dev/tty" {
			return o.openControllingTerminal(r)
		}
		// Opening a terminal to read can make it the caller's own.
		if path != "/dev/null" && (!o.isOwnTerminal(path) || r.opensBothWays()) {
			return proceed
		}
	default:
		return proceed
	}
	return o.openInsideFor(r, path, stat.Mode&unix.S_IFMT)
}

func openInThisProcess(file *unix.Stat_t) bool {
	dir, err := os.Open("/proc/self/fd")
	if err != nil {
		return true
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	for _, name := range names {
		var stat unix.Stat_t
		fd, _ := strconv.Atoi(name)
		if unix.Fstat(fd, &stat) == nil && stat.Ino == file.Ino && stat.Dev == file.Dev {
			return true
		}
	}
	return false
}

// opensAlike reports whether the observer has no right to a file that the caller lacks.
func (o *Observer) opensAlike(r *request) bool {
	const dacOverride = 1 << unix.CAP_DAC_OVERRIDE
	if o.selfConfined || r.held {
		return false
	}
	return os.Geteuid() != 0 || r.capabilities()&dacOverride != 0
}

func (r *request) capabilities() uint64 {
	bits, _ := strconv.ParseUint(r.statusField("CapEff"), 16, 64)
	return bits
}

func (o *Observer) isOwnTerminal(path string) bool {
	if o.Bare != nil {
		return o.ownTerminal(path) >= 0
	}
	number, ok := strings.CutPrefix(path, "/dev/pts/")
	return ok && number != "ptmx"
}

// openControllingTerminal stands in for /dev/tty, which every bash opens.
func (o *Observer) openControllingTerminal(r *request) answer {
	const ttyField, ptyMajor = 4, 136
	stat, _ := os.ReadFile(r.proc("stat"))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= ttyField {
		return proceed
	}
	if fields[ttyField] == "0" {
		return answer(unix.ENXIO)
	}
	device, _ := strconv.ParseUint(fields[ttyField], 10, 32)
	path := "/dev/pts/" + strconv.Itoa(int(unix.Minor(device)))
	if unix.Major(device) != ptyMajor || !o.isOwnTerminal(path) {
		return proceed
	}
	return o.openInsideFor(r, path, unix.S_IFCHR)
}

func (o *Observer) openInsideFor(r *request, path string, fileType uint32) answer {
	file, err := o.openInside(path, unix.O_NOFOLLOW)
	if err != nil {
		return proceed
	}
	defer unix.Close(file)
	return o.reopenAs(r, file, fileType)
}

// reopenPipe is for /dev/stdout and its like, where they lead to a pipe with no name.
func (o *Observer) reopenPipe(r *request) answer {
	if r.action != actOpen || !o.opensAlike(r) {
		return proceed
	}
	name, _ := r.text(r.arg(r.path))
	fd, ok := descriptorNamed(name)
	if !ok || r.how.has(unix.O_NOFOLLOW) || r.mustBeNew() {
		return proceed
	}
	file, err := unix.Open(r.proc("fd/"+fd), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return proceed
	}
	defer unix.Close(file)
	var fs unix.Statfs_t
	if unix.Fstatfs(file, &fs) != nil || fs.Type != unix.PIPEFS_MAGIC {
		return proceed
	}
	return o.reopenAs(r, file, unix.S_IFIFO)
}

func descriptorNamed(path string) (fd string, ok bool) {
	switch path {
	case "/dev/stdout":
		return "1", true
	case "/dev/stderr":
		return "2", true
	}
	fd = strings.TrimPrefix(strings.TrimPrefix(path, "/dev/fd/"), "/proc/self/fd/")
	_, err := strconv.ParseUint(fd, 10, 31)
	return fd, err == nil && fd != path
}

// reopenAs opens an O_PATH descriptor's file with the call's flags, if it is still of the type that was judged.
func (o *Observer) reopenAs(r *request, file int, fileType uint32) answer {
	const dropped = unix.O_CREAT | unix.O_EXCL | unix.O_NOFOLLOW
	var stat unix.Stat_t
	if unix.Fstat(file, &stat) != nil || stat.Mode&unix.S_IFMT != fileType || !o.Listener.Waiting(r.ID) {
		return proceed
	}
	// A child of this process would keep the file open for writing, and so from being executed.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	// A lease on the file must not hold the observer up.
	flags := int(uint32(r.how.flags))&^dropped | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(file), flags, 0)
	if err != nil {
		return r.ownFailure(err)
	}
	_ = unix.SetNonblock(fd, r.how.has(unix.O_NONBLOCK)) // the descriptor is open
	o.Listener.HandOver(r.ID, fd, r.how.has(unix.O_CLOEXEC))
	return answered
}

// ownFailure passes on an error of the observer's open if the caller's would have given the same.
func (r *request) ownFailure(err error) answer {
	switch {
	case errors.Is(err, unix.ETXTBSY), errors.Is(err, unix.EROFS):
	case errors.Is(err, unix.ENXIO) && r.how.has(unix.O_NONBLOCK):
	case errors.Is(err, unix.EACCES) && r.capabilities() == 0: // it has some in a user namespace of its own
	default:
		return proceed
	}
	return answerFor(err)
}
