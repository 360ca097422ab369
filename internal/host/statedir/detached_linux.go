package statedir

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/ipc"
)

// These tell a process that it is the collector, the syncer or the evictor of saved runs.
const (
	collectorName = "cordon-collect"
	syncerName    = "cordon-sync"
	evictorName   = "cordon-evict"
	collectorMark = "CORDON_COLLECTOR=1"
)

func init() {
	switch {
	case startedAs(collectorName, 2):
		limit, err := strconv.ParseInt(os.Args[2], 10, 64)
		if err != nil {
			os.Exit(1)
		}
		runDetached(func() { collect(os.Args[1], limit) })
	case startedAs(syncerName, 1):
		runDetached(func() { runSyncer(os.Args[1]) })
	case startedAs(evictorName, 1):
		runDetached(func() { EvictSaved(os.Args[1]) })
	}
}

func startedAs(name string, arguments int) bool {
	return len(os.Args) == 1+arguments && os.Args[0] == name && slices.Contains(os.Environ(), collectorMark)
}

// runDetached does not return.
func runDetached(work func()) {
	ipc.CloseInherited()
	const lowestPriority = 19
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, lowestPriority)
	work()
	os.Exit(0)
}

func startCollector(state string, limit int64) {
	startDetached(collectorName, state, strconv.FormatInt(limit, 10))
}

func startEvictor(dir string) { startDetached(evictorName, dir) }

// startDetached starts this program again, as the work can take longer than a run and no caller should wait for it.
func startDetached(args ...string) {
	process := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        args,
		Env:         []string{collectorMark},
		Dir:         "/",
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if process.Start() == nil { // or the next run tries again
		go process.Wait() //nolint:errcheck // it reports nothing
	}
}
