package preview

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func changedAt(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }

// clone makes a new file that shares the blocks of another, where the file system can.
func clone(from *os.File, dir folder, name string) bool {
	to, err := dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false
	}
	defer to.Close()
	return unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil
}

// syncsAll says that syncAll puts a whole file system on disk.
const syncsAll = true

func syncAll(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}

// holdsUpper reports whether an overlay can keep its marks in this folder. One that cannot still mounts.
func holdsUpper(path string) bool { return unix.Setxattr(path, "user.cordon", nil, 0) == nil }

// isWhiteout and isOpaque follow the kernel's Documentation/filesystems/overlayfs.rst.
func isWhiteout(info fs.FileInfo) bool {
	return info.Mode()&fs.ModeCharDevice != 0 && info.Sys().(*syscall.Stat_t).Rdev == 0
}

func isOpaque(f folder) (bool, error) {
	dir, err := f.Open(".")
	if err != nil {
		return false, err
	}
	defer dir.Close()
	value := make([]byte, 1)
	_, _ = unix.Fgetxattr(int(dir.Fd()), "user.overlay.opaque", value) // most have none
	return value[0] == 'y', nil
}
