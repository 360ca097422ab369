//go:build unix

package rpc

import (
	"os"
	"syscall"
)

func systemSignal(name string) os.Signal {
	return map[string]os.Signal{"SIGUSR1": syscall.SIGUSR1, "SIGUSR2": syscall.SIGUSR2}[name]
}
