package early

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

const (
	leastProcs = 4
	afterStart = 30 * time.Millisecond
)

// A wrong guess costs only time: the spare is dropped, or the run starts its own.
func init() {
	args := os.Args[1:]
	if len(args) > 2 && slices.Equal(args[:2], []string{"hook", "run"}) {
		initproc.RelaxTimers()
	}
	if len(args) < 2 || args[0] != "run" && !slices.Equal(args[:2], []string{"skill", "run"}) {
		return
	}
	// A goroutine in a blocking call keeps its turn for milliseconds, and a run has several of those.
	// Not at once, as the threads for them would slow the start.
	if runtime.GOMAXPROCS(0) < leastProcs {
		time.AfterFunc(afterStart, func() { runtime.GOMAXPROCS(leastProcs) })
	}
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	elsewhere := func(arg string) bool { return strings.HasPrefix(arg, "--in") || strings.HasPrefix(arg, "--backend") }
	if slices.ContainsFunc(args, elsewhere) {
		return
	}
	initproc.RelaxTimers()
	stateDir := cmp.Or(os.Getenv("CORDON_HOME"), account.Process().UsualStateDir())
	if !paths.Exists(stateDir + initproc.NoNamespacesNote) {
		initproc.Expect()
	}
}
