//go:build linux || darwin

package statedir

import (
	"fmt"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// volumeOf names the file system that a path is on, or is empty. Another disk can get the same device number.
func volumeOf(path string) string {
	var stat unix.Stat_t
	var volume unix.Statfs_t
	if unix.Stat(path, &stat) != nil || unix.Statfs(path, &volume) != nil {
		return ""
	}
	return fmt.Sprintf("%x.%x.%x", stat.Dev, volume.Fsid.Val[0], volume.Fsid.Val[1])
}

// spaceOf is what a file takes on the disk, which for a sparse one is less than its size.
func spaceOf(info fs.FileInfo) int64 {
	const blockSize = 512
	return info.Sys().(*syscall.Stat_t).Blocks * blockSize
}
