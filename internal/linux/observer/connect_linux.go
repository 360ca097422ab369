package observer

import (
	"errors"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

// connect makes the connection itself, with the caller's socket and its own
// copy of the address. The socket keeps its network namespace. The kernel is
// never told to go on, since the address could have become a host socket's.
func (o *Observer) connect(r *request, to address, file *place) answer {
	if to == nil {
		return answer(unix.EINVAL)
	}
	socket, err := o.borrowSocket(r)
	if err != nil {
		return answerFor(err)
	}
	held := []int{socket}
	release := func() {
		for _, fd := range held {
			_ = unix.Close(fd)
		}
	}
	if !o.Listener.Waiting(r.ID) {
		release()
		return answered
	}
	if name := to.unixName(); name != "" && name[0] != 0 {
		target, err := o.openSocketFile(file)
		if err != nil {
			release()
			return answerFor(err)
		}
		held, to = append(held, target), append(to[:2:2], "/proc/self/fd/"+strconv.Itoa(target)+"\x00"...)
	}
	// A connect can wait long. The limit on processes bounds these goroutines.
	id := r.ID
	o.working.Go(func() {
		defer release()
		errno := unix.EINTR
		for errno == unix.EINTR {
			_, _, errno = unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(&to[0])), uintptr(len(to)))
		}
		if errno == 0 || errno == unix.EINPROGRESS {
			o.settled(socket, nil)
		}
		o.Listener.Return(id, errno)
	})
	return answered
}

// openSocketFile judges the very file that the connection then goes to.
func (o *Observer) openSocketFile(p *place) (int, error) {
	if p == nil {
		return -1, unix.ENOENT
	}
	fd, err := o.openInside(p.path, 0)
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); err == nil && (stat.Mode&unix.S_IFMT != unix.S_IFSOCK || !o.mayConnect(p.path, &stat, true)) {
		err = unix.ECONNREFUSED
	}
	if err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}
