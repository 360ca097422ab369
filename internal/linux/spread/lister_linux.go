package spread

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"

	"golang.org/x/sys/unix"
)

// A lister reads directories with the syscall itself, as package os leaves out the inodes.
type lister struct{ buffer [16 << 10]byte }

// entries yields the name and inode of each entry that is no symlink. A directory that cannot be read has none.
func (l *lister) entries(dir string) iter.Seq2[string, uint64] {
	// The layout of struct linux_dirent64.
	const sizeAt, typeAt, nameAt = 16, 18, 19
	return func(yield func(string, uint64) bool) {
		fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return
		}
		defer unix.Close(fd)
		for rest := l.read(fd); len(rest) > 0; rest = l.read(fd) {
			for ; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[sizeAt:]):] {
				name := string(rest[nameAt : nameAt+bytes.IndexByte(rest[nameAt:], 0)])
				if name == "." || name == ".." || rest[typeAt] == unix.DT_LNK {
					continue
				}
				if !yield(name, binary.NativeEndian.Uint64(rest)) {
					return
				}
			}
		}
	}
}

func (l *lister) read(fd int) []byte {
	for {
		n, err := unix.Getdents(fd, l.buffer[:])
		if !errors.Is(err, unix.EINTR) {
			return l.buffer[:max(n, 0)]
		}
	}
}
