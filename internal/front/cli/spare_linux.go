package cli

import (
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/selfexec"
)

// dropSpare ends a sandbox that was started ahead, and was not needed.
func dropSpare() { initproc.DropSpare() }

// restoreScheduling comes before another program takes this one's place.
func restoreScheduling() {
	selfexec.RestoreTimers()
	initproc.RestoreCPUs()
}
