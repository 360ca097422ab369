package broker

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// finishBind keeps a socket on the loopback.
//
// The last field of an IPv6 address names an interface, and a bind, even one that
// fails, ties the socket to that in place of the loopback. So the kernel goes on
// only where the length, which is in a register, leaves no room for that field.
func (n *landlockNetwork) finishBind(r *request, to address, file *place) answer {
	const unscoped = unix.SizeofSockaddrInet6 - 4
	if socket := n.sockets.unixDatagramSocket(r); socket != nil && file != nil {
		return n.bindWithTwin(r, socket, file.Path)
	}
	length := uint32(r.AfterValue(1))
	if length <= unscoped && (file == nil || !n.files.lacksRule(paths.Parent(file.Path))) {
		return proceed
	}
	socket, err := n.borrowSocket(r)
	if socket >= 0 {
		defer unix.Close(socket)
	}
	name := to.unixName()
	switch {
	case to == nil || errors.Is(err, unix.EISCONN):
		return answer(unix.EINVAL)
	case err != nil:
		return answerFor(err)
	case !r.waiting():
		return answered
	case file != nil:
		return answerFor(n.bindFile(socket, file.Path, r.Caller().ApplyUmask(0o777)))
	case name == "":
		to = to[:unscoped]
	case !isAbstract(name):
		return whyUnplaced(r, name)
	}
	// This process may have the right to those ports, and the command has not.
	own, _ := to.internet()
	if own.Port() != 0 && int(own.Port()) < firstUnprivilegedPort() {
		return answer(unix.EACCES)
	}
	return answer(to.pass(unix.SYS_BIND, socket))
}

func firstUnprivilegedPort() int {
	setting, _ := os.ReadFile("/proc/sys/net/ipv4/ip_unprivileged_port_start")
	port, err := strconv.Atoi(strings.TrimSpace(string(setting)))
	if err != nil {
		return 1024
	}
	return port
}

// bindFile keeps the path as the socket's name where it can, as programs hand that to their clients.
func (n *landlockNetwork) bindFile(socket int, path string, mode uint32) error {
	parent, name := paths.Parent(path), filepath.Base(path)
	dir, err := paths.OpenDir(parent)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if err := unix.Fchmod(socket, mode); err != nil { // the file starts with no more than this
		return err
	}
	if n.files.lacksRule(parent) || len(path) >= len(unix.RawSockaddrUnix{}.Path) {
		err = unix.Bind(socket, &unix.SockaddrUnix{Name: notify.FDPath(dir) + "/" + name})
	} else {
		// The kernel follows whatever symlinks the path has by now.
		err = confinedTo(parent, func() error { return unix.Bind(socket, &unix.SockaddrUnix{Name: path}) })
	}
	if err == nil {
		chmodAt(dir, name, mode) // undoes our own umask
	}
	return err
}

// confinedTo calls act on a thread that can change nothing outside dir.
func confinedTo(dir string, act func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked once confined, so the thread ends with this function
		if unix.Gettid() == os.Getpid() {
			defer runtime.UnlockOSThread() // the first thread cannot end
			done <- confinedTo(dir, act)
			return
		}
		err := errors.Join(
			unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0),
			landlock.Restrict(landlock.Rules{ABI: landlock.MinABI, Write: []string{dir}}),
		)
		if err == nil {
			err = act()
		}
		done <- err
	}()
	return <-done
}
