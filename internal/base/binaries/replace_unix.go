//go:build unix

package binaries

import (
	"os"
	"syscall"
)

func replace(path string, args []string) error { return syscall.Exec(path, args, os.Environ()) }
