package broker

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/notify"
)

// An opener opens the usual existing files for the command, as that leaves no receipt.
// Whatever it cannot open exactly as the command would proceeds.
type opener struct {
	*sandbox
	// selfConfined is set once some process may be under Landlock rules that the broker is not.
	selfConfined bool
}

// openExisting opens the call's target, which stat describes.
func (o *opener) openExisting(r *request, stat *unix.Stat_t) answer {
	if r.Action != notify.Open && r.Action != notify.Creat {
		return proceed
	}
	if !o.opensAlike(r) {
		return proceed
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return answer(unix.EISDIR)
	case unix.S_IFSOCK:
		return answer(unix.ENXIO)
	case unix.S_IFLNK:
		if r.target.Is(unix.S_IFLNK) {
			return answer(unix.ELOOP)
		}
	case unix.S_IFREG, unix.S_IFIFO:
		return o.openFileOrPipe(r, stat)
	case unix.S_IFCHR:
		return o.openDevice(r)
	}
	return proceed
}

func (o *opener) openFileOrPipe(r *request, stat *unix.Stat_t) answer {
	path, fileType, accessMode := r.target.Path, stat.Mode&unix.S_IFMT, r.how.Flags&unix.O_ACCMODE
	if o.tier.closesToWrites(path) {
		return answer(unix.EACCES)
	}
	if !r.target.Write || o.rules().SpellsHidden(path) {
		return proceed
	}
	// Closing a file drops this process's locks on it, and the program around
	// Cordon may have a database there. Those are not opened to write alone.
	if accessMode != unix.O_WRONLY && openInThisProcess(stat) {
		return proceed
	}
	// It would wait for a writer, which the broker's open does not.
	if fileType == unix.S_IFIFO && accessMode == unix.O_RDONLY {
		return proceed
	}
	return o.openInside(r, path, fileType)
}

// statelessDevices are the same whoever opens them.
var statelessDevices = []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"}

func (o *opener) openDevice(r *request) answer {
	path := r.target.Path
	if path == "/dev/tty" {
		return o.openControllingTerminal(r)
	}
	// Opening a terminal to read can make it the caller's own.
	if slices.Contains(statelessDevices, path) || o.tier.ownsTerminal(path) && !r.how.Has(unix.O_RDWR) {
		return o.openInside(r, path, unix.S_IFCHR)
	}
	return proceed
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

// opensAlike reports whether the broker has no right to a file that the caller lacks.
func (o *opener) opensAlike(r *request) bool {
	const dacOverride = 1 << unix.CAP_DAC_OVERRIDE
	if o.selfConfined || r.held {
		return false
	}
	return os.Geteuid() != 0 || r.Caller().Capabilities()&dacOverride != 0
}

// openControllingTerminal stands in for /dev/tty, which every bash opens.
func (o *opener) openControllingTerminal(r *request) answer {
	const ttyField, ptyMajor = 4, 136
	stat, _ := os.ReadFile(r.Caller().Proc("stat"))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= ttyField {
		return proceed
	}
	if fields[ttyField] == "0" {
		return answer(unix.ENXIO)
	}
	device, _ := strconv.ParseUint(fields[ttyField], 10, 32)
	path := "/dev/pts/" + strconv.Itoa(int(unix.Minor(device)))
	if unix.Major(device) != ptyMajor || !o.tier.ownsTerminal(path) {
		return proceed
	}
	return o.openInside(r, path, unix.S_IFCHR)
}

func (o *opener) openInside(r *request, path string, fileType uint32) answer {
	file, err := o.view.Open(path, unix.O_NOFOLLOW)
	if err != nil {
		return proceed
	}
	defer unix.Close(file)
	return reopenAs(r, file, fileType)
}

// reopenPipe is for /dev/stdout and its like, where they lead to a pipe with no name.
func (o *opener) reopenPipe(r *request) answer {
	if r.Action != notify.Open || !o.opensAlike(r) {
		return proceed
	}
	fd, ok := descriptorNamed(r.PathText())
	if !ok || r.how.Has(unix.O_NOFOLLOW) || mustBeNew(r) {
		return proceed
	}
	file, err := unix.Open(r.Caller().Proc("fd/"+fd), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return proceed
	}
	defer unix.Close(file)
	var fs unix.Statfs_t
	if unix.Fstatfs(file, &fs) != nil || fs.Type != unix.PIPEFS_MAGIC {
		return proceed
	}
	return reopenAs(r, file, unix.S_IFIFO)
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
func reopenAs(r *request, file int, fileType uint32) answer {
	const dropped = unix.O_CREAT | unix.O_EXCL | unix.O_NOFOLLOW
	var stat unix.Stat_t
	if unix.Fstat(file, &stat) != nil || stat.Mode&unix.S_IFMT != fileType || !r.waiting() {
		return proceed
	}
	// A child of this process would keep the file open for writing, and so from being executed.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	// A lease on the file must not hold the broker up.
	flags := int(uint32(r.how.Flags))&^dropped | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open(notify.FDPath(file), flags, 0)
	if err != nil {
		return sharedFailure(r, err)
	}
	_ = unix.SetNonblock(fd, r.how.Has(unix.O_NONBLOCK)) // the descriptor is open
	return r.handOver(fd)
}

// sharedFailure passes on an error of the broker's open if the caller's would have given the same.
func sharedFailure(r *request, err error) answer {
	switch {
	case errors.Is(err, unix.ETXTBSY), errors.Is(err, unix.EROFS):
	case errors.Is(err, unix.ENXIO) && r.how.Has(unix.O_NONBLOCK):
	case errors.Is(err, unix.EACCES) && r.Caller().Capabilities() == 0: // it has some in a user namespace of its own
	default:
		return proceed
	}
	return answerFor(err)
}
