package preview

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

func changedAt(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctimespec.Nano() }

func clone(from *os.File, dir filetree.Directory, name string) bool {
	to, err := dir.Open(".")
	if err != nil {
		return false
	}
	defer to.Close()
	return unix.Fclonefileat(int(from.Fd()), int(to.Fd()), name, 0) == nil
}
