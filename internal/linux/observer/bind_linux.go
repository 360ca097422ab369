package observer

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
)

// bindBare finishes a bind that the policy allows. file is nil unless the address is a path.
//
// The last field of an IPv6 address names an interface, and a bind, even one that
// fails, ties the socket to that in place of the loopback. So the kernel goes on
// only where the length, which is in a register, leaves no room for that field.
func (o *Observer) bindBare(r *request, to address, file *place) answer {
	const unscoped = unix.SizeofSockaddrInet6 - 4
	if uint32(r.arg(r.value+1)) <= unscoped && (file == nil || !o.beyond(paths.Parent(file.path))) {
		return proceed
	}
	socket, err := o.borrowSocket(r)
	if to == nil || errors.Is(err, unix.EISCONN) {
		err = unix.EINVAL
	}
	if socket >= 0 {
		defer unix.Close(socket)
	}
	switch name := to.unixName(); {
	case err != nil:
		return answerFor(err)
	case !o.Listener.Waiting(r.ID):
		return answered
	case file != nil:
		return answerFor(o.bindFile(socket, file.path, r.masked(0o777)))
	case name != "" && name[0] != 0:
		return answer(o.whyUnplaced(r, name))
	case name == "":
		to = to[:unscoped]
	}
	// This process may have the right to those ports, and the command has not.
	if own, _ := to.internet(); own.Port() != 0 && int(own.Port()) < firstFreePort() {
		return answer(unix.EACCES)
	}
	_, _, errno := unix.Syscall(unix.SYS_BIND, uintptr(socket), uintptr(unsafe.Pointer(&to[0])), uintptr(len(to)))
	return answer(errno)
}

func firstFreePort() int {
	setting, _ := os.ReadFile("/proc/sys/net/ipv4/ip_unprivileged_port_start")
	if port, err := strconv.Atoi(strings.TrimSpace(string(setting))); err == nil {
		return port
	}
	return 1024
}

// bindFile keeps the path as the socket's name where it can, as programs hand that to their clients.
func (o *Observer) bindFile(socket int, path string, mode uint32) error {
	folder, name := paths.Parent(path), filepath.Base(path)
	dir, err := paths.OpenDir(folder)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if err := unix.Fchmod(socket, mode); err != nil { // the file starts with no more than this
		return err
	}
	if o.beyond(folder) || len(path) >= len(unix.RawSockaddrUnix{}.Path) {
		err = unix.Bind(socket, &unix.SockaddrUnix{Name: "/proc/self/fd/" + strconv.Itoa(dir) + "/" + name})
	} else {
		// The kernel follows whatever links the path has by now.
		err = confinedTo(folder, func() error { return unix.Bind(socket, &unix.SockaddrUnix{Name: path}) })
	}
	if err == nil {
		onFile(dir, name, func(file string) error { return unix.Chmod(file, mode) }) // undoes our own umask
	}
	return err
}

// confinedTo calls act on a thread that can change nothing outside folder.
func confinedTo(folder string, act func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked once confined, so the thread ends with this function
		if unix.Gettid() == os.Getpid() {
			defer runtime.UnlockOSThread() // the first thread cannot end
			done <- confinedTo(folder, act)
			return
		}
		err := errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), landlock.Restrict(landlock.Rules{ABI: landlock.MinABI, Write: []string{folder}}))
		if err == nil {
			err = act()
		}
		done <- err
	}()
	return <-done
}
