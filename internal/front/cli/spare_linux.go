package cli

import (
	"math/rand/v2"

	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/selfexec"
)

// dropSpare ends a sandbox that was started ahead, and was not needed.
func dropSpare() { initproc.DropSpare() }

// restoreTimers comes before another program takes this one's place.
func restoreTimers() { selfexec.RestoreTimers() }

// tunePages is for a process that makes one run. Call done once its result is out.
func tunePages() (done func()) {
	shedding := initproc.ShedPagesSoon()
	return func() {
		// Only after a short run, and now and then: it pays only for those who make many.
		const oneIn = 8
		if shedding.Stop() && rand.N(oneIn) == 0 {
			initproc.MergePages()
		}
	}
}
