//go:build unix

package filetree

import (
	"io/fs"
	"syscall"
)

func ownerOf(info fs.FileInfo) Owner {
	stat := info.Sys().(*syscall.Stat_t)
	return Owner{UID: int(stat.Uid), GID: int(stat.Gid), Known: true}
}

func hasOneName(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Nlink == 1 }

func hasHoles(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Blocks*512 < info.Size() }
