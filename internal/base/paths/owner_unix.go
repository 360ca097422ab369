//go:build unix

package paths

import (
	"os"
	"syscall"
)

// Owned is false only for a file that is known to be another user's.
func Owned(path string) bool {
	var stat syscall.Stat_t
	return syscall.Lstat(path, &stat) != nil || int(stat.Uid) == os.Geteuid()
}
