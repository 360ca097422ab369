package observer

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A request is a waiting call, and the way to look into its caller.
type request struct {
	seccomp.Call
	shape
	// root is what "/" means in the call's paths.
	root string
	// lost says why a path could not be followed although the kernel may be able to.
	lost error
	// how is set for a call that opens a file.
	how opening
	// held is set once the call is to wait for a person, whatever else is said of it.
	held bool
	// changing is set once the call is allowed to change something. target is what it
	// makes or opens, and source what it renames or links.
	changing       bool
	target, source *place
	// contested is set if another call that is under way can make the same name.
	contested bool
	// inProc is set once a path has led through /proc, where it means something else to each process.
	inProc bool
	// textAt is the address of the last text read, which is lastText.
	textAt   uint64
	lastText string
	now      time.Time
	callers  callers

	buffer [unix.PathMax]byte
}

// arg returns the argument at a position of the shape.
func (r *request) arg(position int) uint64 {
	if position == 0 {
		return 0
	}
	return r.Args[position-1]
}

func (r *request) has(flag uint64) bool { return r.arg(r.flags)&flag != 0 }

func (r *request) descriptor(position int) int {
	if position == 0 {
		return unix.AT_FDCWD
	}
	return int(int32(r.arg(position)))
}

func (r *request) proc(name string) string {
	return "/proc/" + strconv.Itoa(int(r.Thread)) + "/" + name
}

func (r *request) copyIn(address uint64, into []byte) bool {
	local := []unix.Iovec{{Base: &into[0], Len: uint64(len(into))}}
	n, err := unix.ProcessVMReadv(int(r.Thread), local, []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
	return err == nil && n == len(into)
}

// memory returns a copy of the caller's bytes, or nil.
func (r *request) memory(address uint64, size int) []byte {
	data := make([]byte, size)
	if size == 0 || !r.copyIn(address, data) {
		return nil
	}
	return data
}

// text reads a C string in pieces that never cross a page, as the next page
// may not be mapped.
func (r *request) text(address uint64) (string, bool) {
	const piece, page = 256, 4096
	if address == r.textAt && address != 0 {
		return r.lastText, true
	}
	for have := 0; have < len(r.buffer); {
		at := address + uint64(have)
		next := r.buffer[have:min(have+min(piece, int(page-at%page)), len(r.buffer))]
		if !r.copyIn(at, next) {
			r.lost = unix.EFAULT
			break
		}
		if end := bytes.IndexByte(next, 0); end >= 0 {
			r.textAt, r.lastText = address, string(r.buffer[:have+end])
			return r.lastText, true
		}
		have += len(next)
	}
	return "", false
}

// pathOf returns the path of an open file or of the working folder. It is
// empty for a pipe, a socket or a removed file.
func (r *request) pathOf(fd int) string {
	lost := r.lost
	if path := r.knownPathOf(fd); path != "" {
		return path
	}
	r.lost = lost
	if fd == unix.AT_FDCWD {
		return r.follow(unix.AT_FDCWD, r.proc("cwd"))
	}
	path := r.follow(unix.AT_FDCWD, r.proc("fd/"+strconv.Itoa(fd)))
	if !errors.Is(r.lost, unix.EACCES) {
		return path
	}
	// A process that is not dumpable has that folder closed.
	own, err := r.borrow(fd)
	if r.lost = err; err != nil {
		return ""
	}
	defer unix.Close(own)
	return r.follow(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(own))
}

// follow returns the path behind one of /proc's links to an open file.
func (r *request) follow(dir int, link string) string {
	n, err := unix.Readlinkat(dir, link, r.buffer[:])
	if err != nil {
		if !errors.Is(err, unix.ENOENT) {
			r.lost = err
		}
		return ""
	}
	// A file can also be named so.
	path, stat := string(r.buffer[:n]), unix.Stat_t{}
	if path[0] != '/' || strings.HasSuffix(path, " (deleted)") && unix.Fstatat(dir, link, &stat, 0) == nil && stat.Nlink == 0 {
		return ""
	}
	return path
}

// borrow returns a copy of one of the caller's descriptors.
func (r *request) borrow(fd int) (int, error) {
	caller, err := unix.PidfdOpen(int(r.Thread), unix.PIDFD_THREAD)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.9
		caller, err = unix.PidfdOpen(r.process(), 0)
	}
	if err != nil {
		return -1, err
	}
	defer unix.Close(caller)
	return unix.PidfdGetfd(caller, fd, 0)
}

func (r *request) statusField(field string) string {
	status, _ := os.ReadFile(r.proc("status"))
	_, rest, _ := strings.Cut(string(status), "\n"+field+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (r *request) status(field string, base int) int {
	first, _, _ := strings.Cut(r.statusField(field), "\t")
	n, _ := strconv.ParseInt(first, base, 64)
	return int(n)
}

func (r *request) process() int { return r.status("Tgid", 10) }

// masked returns the permissions that the caller's umask leaves of mode.
func (r *request) masked(mode uint64) uint32 {
	return uint32(mode) & 0o777 &^ uint32(r.status("Umask", 8))
}

// programs returns the caller's name as ps shows it, and then its other names.
// It is the process's, because threads go by names such as libuv-worker.
func (r *request) programs() []string {
	comm, _ := os.ReadFile("/proc/" + strconv.Itoa(r.process()) + "/comm")
	name := strings.TrimSuffix(string(comm), "\n")
	first, _, _ := strings.Cut(name, " ")
	file, _ := os.Readlink(r.proc("exe"))
	return []string{name, first, filepath.Base(file)}
}
