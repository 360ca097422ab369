package tripwire

import (
	"bytes"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// TempGate is the gate in front of the private /tmp.
const TempGate = "/tmp"

const resolveCached = 0x20 // RESOLVE_CACHED

// ownTemp spares the broker the reads of files that the private /tmp has. Those can be no denial.
type ownTemp struct {
	// dir is noFile until the broker has sent it.
	dir int
	// openMasks counts the masked files that are open or mapped.
	openMasks int
	buffer    [256]byte
}

func (t *ownTemp) keep(dir int) {
	if dir != noFile {
		_ = unix.Close(t.dir) // it is mostly noFile
		t.dir = dir
	}
}

// has reports whether a call's path is known to lead straight to such a file.
func (t *ownTemp) has(call seccomp.Call) bool {
	// A page of one comes from this server. To read the caller's memory could be to wait for that page, or for
	// the lock of a thread that does.
	if t.openMasks > 0 {
		return false
	}
	name, inside := strings.CutPrefix(t.pathOf(call), TempGate+"/")
	if !inside {
		return false
	}
	// These flags keep the lookup from all tripwires, and from waiting for a disk.
	how := unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV | resolveCached,
	}
	file, err := unix.Openat2(t.dir, name, &how)
	if err != nil {
		return false
	}
	defer unix.Close(file)
	var stat unix.Statx_t
	err = unix.Statx(file, "", unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_MODE, &stat)
	return err == nil && uint32(stat.Mode) != mounts.FilePlaceholder
}

// pathOf returns "" for a path that is long, or that comes with a descriptor.
func (t *ownTemp) pathOf(call seccomp.Call) string {
	address := call.Args[0]
	if int32(address) == unix.AT_FDCWD {
		address = call.Args[1]
	}
	// The kernel has just read the path's first page. The next may have to come from a disk.
	const page = 4096
	size := min(len(t.buffer), int(page-address%page))
	local := []unix.Iovec{{Base: &t.buffer[0], Len: uint64(size)}}
	remote := []unix.RemoteIovec{{Base: uintptr(address), Len: size}}
	n, _ := unix.ProcessVMReadv(int(call.Thread), local, remote, 0)
	path, _, ended := bytes.Cut(t.buffer[:max(n, 0)], []byte{0})
	if !ended {
		return ""
	}
	return string(path)
}
