package observer

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A masked file is hidden like any other, by a mount or by Landlock. The observer answers an open of it
// with a copy that it masks there and then, so the command also sees what has changed since it started.

func (o *Observer) showsMasked(p *place) bool {
	return !p.Read && p.detour == "" && p.is(unix.S_IFREG) && o.Rules.IsMasked(p.path)
}

// probeMasked says that the file can be read, which the mount over one that was replaced would deny.
func probeMasked(r *request) answer {
	if r.action == actAccess && r.arg(r.value) == unix.R_OK {
		return succeed
	}
	return proceed
}

func (o *Observer) openMasked(r *request, p *place) answer {
	content, err := o.Rules.MaskAgain(p.path)
	if err != nil {
		o.denyRead(r, p)
		return answer(unix.EACCES)
	}
	fd, err := sealedCopy(content, p.stat.Mode&0o777)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(fd)
	o.Listener.ReturnFile(r.ID, fd, r.how.has(unix.O_CLOEXEC))
	return answered
}

// sealedCopy returns a descriptor to read content from, in memory.
// Git gives a new config file the mode that it finds here.
func sealedCopy(content []byte, mode uint32) (int, error) {
	fd, err := unix.MemfdCreate("masked", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return -1, err
	}
	file := os.NewFile(uintptr(fd), "masked")
	defer file.Close()
	if _, err := file.Write(content); err != nil {
		return -1, err
	}
	const seals = unix.F_SEAL_WRITE | unix.F_SEAL_GROW | unix.F_SEAL_SHRINK
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, seals); err != nil {
		return -1, err
	}
	if err := unix.Fchmod(fd, mode&0o666|0o400); err != nil {
		return -1, err
	}
	return unix.Open("/proc/self/fd/"+strconv.Itoa(fd), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}
