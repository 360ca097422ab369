package ipc

import (
	"errors"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Adopt turns a unix socket's file into a connection, and closes the file.
func Adopt(socket *os.File) (*net.UnixConn, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if local, ok := conn.(*net.UnixConn); ok {
		return local, nil
	}
	return nil, errors.Join(errors.New("it is not a unix socket"), err)
}

// CloseInherited lets go of the starter's stray descriptors. Someone may be waiting for the end of a pipe.
func CloseInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}
