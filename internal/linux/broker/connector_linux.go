package broker

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/sockdiag"
)

// A connector knows which unix sockets the command may reach, and connects sockets in its place.
type connector struct {
	*sandbox
	server  server
	diag    sockdiag.Conn
	gateway *egress.Gateway
	// always is [Config.Connects].
	always bool
}

// connect makes the connection itself, with the caller's socket and its own
// copy of the address. The socket keeps its network namespace. The kernel is
// never told to go on, since the address could have become a host socket's.
func (c *connector) connect(r *request, to address, file *place) answer {
	if to == nil {
		return answer(unix.EINVAL)
	}
	socket, err := c.tier.borrowSocket(r)
	if err != nil {
		return answerFor(err)
	}
	held := []int{socket}
	release := func() {
		for _, fd := range held {
			_ = unix.Close(fd)
		}
	}
	if !r.waiting() {
		release()
		return answered
	}
	if to.unixPath() != "" {
		target, err := c.openSocketFile(file)
		if err != nil {
			release()
			return answerFor(err)
		}
		held = append(held, target)
		to = append(to[:2:2], notify.FDPath(target)+"\x00"...)
	}
	// A connect can wait long. The limit on processes bounds these goroutines.
	id := r.ID
	c.tasks.start(func() {
		defer release()
		errno := unix.EINTR
		for errno == unix.EINTR {
			errno = to.pass(unix.SYS_CONNECT, socket)
		}
		if errno == 0 || errno == unix.EINPROGRESS {
			c.tier.connected(socket)
		}
		c.listener.Return(id, errno)
	})
	return answered
}

// isUnderWay reports whether a connect that ended with err has made a connection, or begun to.
func isUnderWay(err error) bool { return err == nil || errors.Is(err, unix.EINPROGRESS) }

// openSocketFile judges the very file that the connection then goes to.
func (c *connector) openSocketFile(p *place) (int, error) {
	if p == nil {
		return -1, unix.ENOENT
	}
	fd, err := c.view.Open(p.Path, 0)
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFSOCK || !c.mayConnect(p.Path, &stat, true) {
		return -1, errors.Join(unix.ECONNREFUSED, unix.Close(fd))
	}
	return fd, nil
}

// mayConnect reports whether a socket file is granted or the sandbox's own.
// decisive says that Landlock will have no say.
func (c *connector) mayConnect(path string, stat *unix.Stat_t, decisive bool) bool {
	if c.rules().SocketAllowed(path) {
		return true
	}
	verdict := c.rules().At(path)
	if !verdict.Write {
		return false
	}
	if c.tier.isPrivate(path, verdict) {
		return true
	}
	bound, _ := c.diag.Bound()
	return slices.ContainsFunc(bound, func(socket sockdiag.Unix) bool {
		if !c.tier.ownsSocket(socket) || socket.Inode != uint32(stat.Ino) {
			return false
		}
		// Btrfs and overlayfs give stat another device than they give here. Where
		// Landlock enforces, the inode alone is enough to explain.
		return !decisive || socket.Major == unix.Major(stat.Dev) && socket.Minor == unix.Minor(stat.Dev)
	})
}

// grantedLate is true for a socket that Landlock knows nothing of.
func (c *connector) grantedLate(p *place) bool {
	return p != nil && c.rules().SocketAllowed(p.Path) && !c.view.FirstRules().SocketAllowed(p.Path)
}

// ownsAbstract reports whether the sandbox has a socket of this name, and no other listens under it.
func (c *connector) ownsAbstract(name string) bool {
	bound, _ := c.diag.Bound()
	found := false
	for _, socket := range bound {
		switch {
		case socket.Name != name:
		case c.tier.ownsSocket(socket):
			found = true
		case socket.Listens:
			return false
		}
	}
	return found
}
