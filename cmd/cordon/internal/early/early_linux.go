package early

import (
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/cordon-run/cordon/internal/base/startup"
	"github.com/cordon-run/cordon/internal/linux/selfexec"
)

const (
	leastProcs = 4
	afterStart = 30 * time.Millisecond
)

// A wrong guess costs only time: the process is dropped, or the run starts its own.
func init() {
	args := os.Args[1:]
	if len(args) > 2 && slices.Equal(args[:2], []string{"hook", "run"}) {
		selfexec.RelaxTimers()
	}
	if len(args) < 2 || args[0] != "run" && !slices.Equal(args[:2], []string{"skill", "run"}) {
		return
	}
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	if !slices.ContainsFunc(args, runsElsewhere) {
		selfexec.RelaxTimers()
		selfexec.StartEarly(syscall.Access(stateDir()+selfexec.NoNamespacesNote, syscall.F_OK) != nil)
	}
	startup.GrowStack()
	// A goroutine in a blocking call keeps its turn for milliseconds, and a run has several of those.
	// Not at once, as the threads for them would slow the start.
	if runtime.GOMAXPROCS(0) < leastProcs {
		time.AfterFunc(afterStart, func() { runtime.GOMAXPROCS(leastProcs) })
	}
}

func runsElsewhere(arg string) bool { return hasPrefix(arg, "--in") || hasPrefix(arg, "--backend") }

// hasPrefix is that of package strings, which is initialised too late.
func hasPrefix(text, prefix string) bool {
	return len(text) >= len(prefix) && text[:len(prefix)] == prefix
}

// stateDir guesses at trail.DefaultDir.
func stateDir() string {
	if dir := os.Getenv("CORDON_HOME"); dir != "" {
		return dir
	}
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return dir + "/cordon"
	}
	return os.Getenv("HOME") + "/.local/state/cordon"
}
