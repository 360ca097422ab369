package egress

import (
	"net"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
)

// links are a run's open connections, oldest first.
type links struct {
	mu   sync.Mutex
	open []*link
}

// A link has no ends while it is being dialled.
type link struct{ inside, outside *net.TCPConn }

// mostLinks leaves the observer descriptors to work with. A link takes up to six.
func mostLinks() int {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) // fails only for a bad argument
	return int(min(1024, (max(limit.Cur, 256)-128)/6))
}

// add makes room, if it must, by ending a link that the command has closed and its host has not.
func (ls *links) add() (*link, error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(ls.open) >= mostLinks() {
		const closeWait = 8
		i := slices.IndexFunc(ls.open, func(l *link) bool {
			return l.inside != nil && tcpInfo(l.inside).State == closeWait
		})
		if i < 0 {
			return nil, unix.ENOBUFS
		}
		_ = ls.open[i].outside.Close()
		ls.open = slices.Delete(ls.open, i, i+1)
	}
	ls.open = append(ls.open, &link{})
	return ls.open[len(ls.open)-1], nil
}

func (ls *links) join(l *link, inside, outside *net.TCPConn) {
	if raw, err := outside.SyscallConn(); err == nil && outside.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		_ = raw.Control(func(fd uintptr) { netns.Unpace(int(fd)) })
	}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.inside, l.outside = inside, outside
}

func (ls *links) remove(l *link) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.open = slices.DeleteFunc(ls.open, func(other *link) bool { return other == l })
}

// delivered changes for as long as any host takes bytes.
func (ls *links) delivered() (total uint64) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, l := range ls.open {
		if l.outside != nil {
			total += tcpInfo(l.outside).Bytes_acked
		}
	}
	return total
}

// tcpInfo is zero for a connection that is closed.
func tcpInfo(conn *net.TCPConn) (info unix.TCPInfo) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if got, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				info = *got
			}
		})
	}
	return info
}
