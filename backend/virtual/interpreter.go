package virtual

import (
	"context"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/virtual/vlink"
	"github.com/cordon-run/cordon/internal/virtual/vshell"
)

// These tell a process that it is the interpreter.
const (
	interpreterName = "cordon-virtual"
	interpreterMark = "CORDON_VIRTUAL=1"
)

// maxStack is far more than a script within the caps on steps needs.
const maxStack = 64 << 20

// settling is how long what a job has started may take to end, if its process is to be used again.
const settling = 100 * time.Millisecond

func init() {
	if len(os.Args) != 5 || os.Args[0] != interpreterName || !slices.Contains(os.Environ(), interpreterMark) {
		return
	}
	// It stays in the terminal's process group, so that Ctrl-Z stops it too. The rest is for its parent to act on.
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)
	offerToOOMKiller()
	debug.SetMaxStack(maxStack)
	in := &interpreter{
		backend: New(os.Args[1], Options{Python: os.Args[2], PythonLib: os.Args[3], Packages: os.Args[4]}),
		link:    vlink.NewClient(os.Stdin, os.Stdout, func() { os.Exit(0) }),
	}
	for job := range in.link.Jobs {
		in.do(job)
	}
	os.Exit(0)
}

// An interpreter is the other end of a [process].
type interpreter struct {
	// backend only knows where Python is.
	backend *Backend
	link    *vlink.Client
	python  pythonCache
}

func (in *interpreter) do(job vlink.Job) {
	goroutines := runtime.NumGoroutine()
	if len(job.Args) == 0 {
		if _, err := in.loadPython(context.Background()); err != nil {
			in.link.Broke(err.Error())
		}
		in.link.Idle()
		return
	}
	// So that garbage does not count against the run.
	debug.SetMemoryLimit(job.Memory)
	alive, stop := context.WithCancel(context.Background())
	go in.runShell(alive, stop, job)
	<-alive.Done()
	for deadline := time.Now().Add(settling); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
		if runtime.NumGoroutine() <= goroutines {
			in.link.Idle()
			return
		}
	}
	os.Exit(0)
}

// runShell reports each end that it sees. The first one counts.
func (in *interpreter) runShell(alive context.Context, stop func(), job vlink.Job) {
	shell := &vshell.Shell{
		Limits:   vshell.Limits{Rounds: job.Rounds, Commands: job.Commands, Programs: job.Programs, Variable: job.Variable},
		Programs: map[string]vshell.Program{},
		Exceeded: func(limit cordon.Limit) {
			in.link.Exceeded(limit)
			stop()
		},
		Broke: func(reason string) {
			in.link.Broke(reason)
			stop()
		},
	}
	defer shell.Broke("it ended with no status")
	for _, name := range pythons {
		shell.Programs[name] = func(ctx context.Context, call vshell.Call) int {
			return in.runPython(ctx, call, job.Workspace)
		}
	}
	stdin, stdout, stderr := in.link.Streams()
	view := vlink.View{Client: in.link, Stdin: newInput(alive, stdin), Stdout: stdout, Stderr: stderr}
	in.link.Exited(shell.Run(alive, vshell.Call{View: view, Args: job.Args, Env: job.Env, Dir: job.Dir}))
}
