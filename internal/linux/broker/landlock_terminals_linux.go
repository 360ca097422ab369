package broker

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/notify"
)

// terminals has, by path, a descriptor for the far end of each pty that the command made or was given.
// The host's /dev/pts also has the user's own terminals. Landlock opens none of them, and the broker these.
type terminals map[string]int

func newTerminals(given string) terminals {
	ts := terminals{}
	fd, err := unix.Open(given, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		ts[given] = fd
	}
	return ts
}

// notePeer is for the ioctls that unlock and open the far end of a pty.
func (ts terminals) notePeer(r *request) answer {
	number := ptyNumber(r)
	path := "/dev/pts/" + number
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return proceed
	}
	// Again, as the number may have been another terminal's in between.
	if number == "" || ptyNumber(r) != number || !r.waiting() {
		_ = unix.Close(fd)
		return proceed
	}
	if old, ok := ts[path]; ok {
		_ = unix.Close(old)
	}
	ts[path] = fd
	if uint32(r.Args[1]) == unix.TIOCSPTLCK {
		return proceed
	}
	r.how.Flags = r.Args[2]
	return reopenTerminal(r, fd)
}

func ptyNumber(r *request) string {
	info, _ := os.ReadFile(r.Caller().Proc("fdinfo/" + strconv.Itoa(int(int32(r.Args[0])))))
	_, rest, _ := strings.Cut(string(info), "\ntty-index:\t")
	return strings.TrimSpace(rest)
}

// find returns the descriptor for a pty that is still there, or -1.
func (ts terminals) find(path string) int {
	var stat unix.Stat_t
	fd, ok := ts[path]
	if !ok || unix.Fstat(fd, &stat) != nil || stat.Nlink == 0 {
		return -1
	}
	return fd
}

func (ts terminals) open(r *request, path string) answer {
	fd := ts.find(path)
	if fd >= 0 && (r.Action == notify.Open || r.Action == notify.Creat) {
		return reopenTerminal(r, fd)
	}
	return proceed
}

// reopenTerminal fails once the pty is gone, even if another has its number by then.
func reopenTerminal(r *request, terminal int) answer {
	flags := int(r.how.Flags&(unix.O_ACCMODE|unix.O_NONBLOCK)) | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open(notify.FDPath(terminal), flags, 0)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(fd)
	return r.returnFile(fd)
}

func (ts terminals) close() {
	for _, fd := range ts {
		_ = unix.Close(fd)
	}
}
