package cli

import "github.com/cordon-run/cordon/internal/linux/initproc"

// dropSpare ends a sandbox that was started ahead, and was not needed.
func dropSpare() { initproc.DropSpare() }
