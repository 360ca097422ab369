package paths

import "golang.org/x/sys/unix"

// A Stamp tells one state of a file from another. It is zero for no file.
type Stamp struct {
	Inode             uint64
	Mode              uint32
	Size              int64
	Modified, Changed int64
}

// StampOf returns the stamp of the file or symlink at path.
func StampOf(path string) Stamp {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return Stamp{}
	}
	return StampFrom(&stat)
}

// StampFrom returns the stamp of a file that has been looked at.
func StampFrom(stat *unix.Stat_t) Stamp {
	return Stamp{Inode: stat.Ino, Mode: stat.Mode, Size: stat.Size, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano()}
}

// Exists reports whether there was a file.
func (s Stamp) Exists() bool { return s.Mode != 0 }

// Is reports whether the file had this type, such as S_IFDIR.
func (s Stamp) Is(fileType uint32) bool { return s.Mode&unix.S_IFMT == fileType }

// OpenDir returns an O_PATH descriptor for a directory, and follows no symlink to it.
func OpenDir(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}
