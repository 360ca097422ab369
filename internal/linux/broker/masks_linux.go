package broker

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/notify"
)

// A masked file is hidden like any other, by a mount or by Landlock. The broker answers an open of it
// with a copy that it masks there and then, so the command also sees what has changed since it started.

func (rd *reads) showsMasked(p *place) bool {
	if p.Read || p.Detour != "" {
		return false
	}
	return p.Is(unix.S_IFREG) && rd.rules().IsMasked(p.Path)
}

// probeMasked says that the file can be read, which the mount over one that was replaced would deny.
func probeMasked(r *request) answer {
	if r.Action == notify.Access && r.Value() == unix.R_OK {
		return succeed
	}
	return proceed
}

func (rd *reads) openMasked(r *request, p *place) answer {
	content, err := rd.rules().MaskAgain(p.Path)
	if err != nil {
		rd.denier.denyRead(r, p)
		return answer(unix.EACCES)
	}
	fd, err := sealedCopy(content, p.Stat.Mode&0o777)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(fd)
	return r.returnFile(fd)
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
	return unix.Open(notify.FDPath(fd), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}
