package preview

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

func changedAt(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

// clone makes a new file that shares the blocks of another, where the file system can.
func clone(from *os.File, dir filetree.Directory, name string) bool {
	to, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false
	}
	defer to.Close()
	return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil
}

// holdsUpper reports whether an overlay can keep its marks in this directory. One that cannot still mounts.
func holdsUpper(path string) bool { return unix.Setxattr(path, "user.cordon", nil, 0) == nil }

// isOpaque follows the kernel's Documentation/filesystems/overlayfs.rst.
func isOpaque(f filetree.Directory) (bool, error) {
	dir, err := f.Open(".")
	if err != nil {
		return false, err
	}
	defer dir.Close()
	value := make([]byte, 1)
	_, _ = unix.Fgetxattr(int(dir.Fd()), "user.overlay.opaque", value) // most have none
	return value[0] == 'y', nil
}
