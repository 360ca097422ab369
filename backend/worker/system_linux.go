package worker

import (
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// ownUser reports whether the peer on a unix socket has this process's user.
func ownUser(conn net.Conn) (own bool) {
	socket, ok := conn.(*net.UnixConn)
	if !ok || ambiguous(os.Geteuid()) {
		return false
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			own = err == nil && int(peer.Uid) == os.Geteuid()
		})
	}
	return own
}

// ambiguous is true for the ID under which a user namespace shows all users that it does not know.
func ambiguous(uid int) bool {
	overflow, err := os.ReadFile("/proc/sys/kernel/overflowuid")
	if err != nil {
		overflow = []byte("65534")
	}
	if strings.TrimSpace(string(overflow)) != strconv.Itoa(uid) {
		return false
	}
	known, _ := os.ReadFile("/proc/self/uid_map")
	return !strings.Contains(string(known), " 4294967295")
}

// stampOf returns what changes with a file's content, or nil if the file is so
// new that another change could fall in the same tick of the clock.
func stampOf(path string) any {
	stamp := paths.StampOf(path)
	if !stamp.Exists() || time.Since(time.Unix(0, stamp.Changed)) < 2*time.Second {
		return nil
	}
	return stamp
}
