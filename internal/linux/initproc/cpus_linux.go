package initproc

import (
	"os"
	"strconv"
	"time"

	"github.com/cordon-run/cordon/internal/linux/selfexec"
)

// takeBackCPUs undoes [selfexec.StartEarly] for this process's own threads, unless the command is over by then.
func (p *process) takeBackCPUs() {
	const shortCommand = 3 * time.Millisecond
	if p.plan.CPUs == (selfexec.CPUs{}) {
		return
	}
	time.AfterFunc(shortCommand, func() { restoreAllThreads(p.plan.CPUs) })
}

// RestoreCPUs must come, after [DropSpare], before another program takes this one's place.
// Go may have made a thread from the one that [selfexec.StartEarly] had narrowed, and any thread can call execve.
func RestoreCPUs() { restoreAllThreads(selfexec.CallersCPUs()) }

func restoreAllThreads(cpus selfexec.CPUs) {
	// Twice, as a thread can make another meanwhile.
	for range 2 {
		threads, _ := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			cpus.Restore(id)
		}
	}
}
