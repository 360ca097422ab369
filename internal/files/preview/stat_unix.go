//go:build unix

package preview

import (
	"io/fs"
	"syscall"
)

func ownerOf(info fs.FileInfo) []int {
	stat := info.Sys().(*syscall.Stat_t)
	return []int{int(stat.Uid), int(stat.Gid)}
}

func hasOneName(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Nlink == 1 }

func inodeOf(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

func hasHoles(info fs.FileInfo) bool { return info.Sys().(*syscall.Stat_t).Blocks*512 < info.Size() }
