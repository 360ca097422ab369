package private

import (
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/wire"
)

// These tell a process that it is the collector.
const (
	collectorName = "cordon-collect"
	collectorMark = "CORDON_COLLECTOR=1"
)

func init() {
	if len(os.Args) != 3 || os.Args[0] != collectorName || !slices.Contains(os.Environ(), collectorMark) {
		return
	}
	limit, err := strconv.ParseInt(os.Args[2], 10, 64)
	if err != nil {
		os.Exit(1)
	}
	wire.CloseInherited()
	const lowestPriority = 19
	_ = unix.Setpriority(unix.PRIO_PGRP, 0, lowestPriority)
	collect(os.Args[1], limit)
	os.Exit(0)
}

// startCollector starts this program again, as the work can take longer than a run and no caller should wait for it.
func startCollector(state string, limit int64) {
	collector := &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        []string{collectorName, state, strconv.FormatInt(limit, 10)},
		Env:         []string{collectorMark},
		Dir:         "/",
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if collector.Start() == nil { // or the next run tries again
		go collector.Wait() //nolint:errcheck // it reports nothing
	}
}
