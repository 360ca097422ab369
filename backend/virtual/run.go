package virtual

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/stage"
	"github.com/cordon-run/cordon/internal/vfs"
	"github.com/cordon-run/cordon/internal/vshell"
	"github.com/cordon-run/cordon/internal/wasipython"
)

// home is where no folder of the host can be.
const home = "/dev/shm/home"

// An ending is the first reason for a run to end.
type ending struct {
	status cordon.Status
	code   int
	limit  cordon.Limit
	signal string
	// note is added to the error stream.
	note string
}

func (e *ending) Error() string { return string(e.status) }

// The exit codes are those of the local backend, which ends a run by SIGKILL.
const (
	timedOut = 124
	broken   = 125
	killed   = 137
)

var endingSignals = map[os.Signal]string{
	syscall.SIGHUP: "SIGHUP", syscall.SIGINT: "SIGINT", syscall.SIGQUIT: "SIGQUIT", syscall.SIGKILL: "SIGKILL",
	syscall.SIGPIPE: "SIGPIPE", syscall.SIGTERM: "SIGTERM",
}

type run struct {
	cmd    cordon.Command
	policy cordon.Policy
	preset vshell.Limits
	files  *vfs.FS
	python runPython
	memory memory

	// alive ends with an [*ending]. The files and the streams are closed to the command from then on.
	alive context.Context
	stop  context.CancelCauseFunc
	began atomic.Bool
}

func newRun(b *Backend, cmd cordon.Command, policy cordon.Policy, folders []stage.Folder) *run {
	r := &run{cmd: cmd, policy: policy, preset: presets[b.options.Preset], python: runPython{backend: b}}
	r.alive, r.stop = context.WithCancelCause(context.Background())
	r.memory.init(policy.Limits.Memory, func() { r.exceeded(cordon.LimitMemory) })
	r.files = vfs.New(r.alive, vfs.Config{Folders: folders, Observe: policy.Observe, Reserve: r.memory.reserve})
	r.files.AddPrivate(home)
	wasipython.AddTo(r.files, b.options.PythonLib, b.options.Packages)
	return r
}

func (r *run) checkDir() error {
	if info, err := (vfs.View{FS: r.files}).Stat(r.cmd.Dir, true); err != nil || !info.IsDir() {
		return &cordon.Refusal{Gate: cordon.GateArguments, Message: r.cmd.Dir + " is not a folder that the command can see", Hint: "start in the workspace"}
	}
	return nil
}

func (r *run) exceeded(limit cordon.Limit) {
	r.stop(&ending{status: cordon.StatusLimitExceeded, limit: limit, code: killed})
}

func (r *run) broke(reason string) {
	r.stop(&ending{status: cordon.StatusExited, code: broken, note: "cordon: the virtual shell gave up: " + reason + "\n"})
}

func (r *run) signaled(signal os.Signal) {
	if name := endingSignals[signal]; name != "" {
		r.stop(&ending{status: cordon.StatusSignaled, signal: name, code: 128 + int(signal.(syscall.Signal))})
	}
}

func (r *run) Run(ctx context.Context) (*cordon.Result, error) {
	if r.began.Swap(true) {
		return nil, errors.New("the command has already run, or is closed")
	}
	start, streams := time.Now(), r.newStreams()
	if ctx.Err() == nil {
		go r.execute(streams)
	}
	end := r.wait(ctx)
	result := &cordon.Result{
		Status: end.status, ExitCode: end.code, Limit: end.limit, Signal: end.signal, Enforcement: r.enforcement(),
		Usage: cordon.Usage{WallMS: time.Since(start).Milliseconds(), MaxRSSBytes: r.memory.peak()},
	}
	streams.finish(result, end.note, r.policy.Limits.Grace)
	err := r.files.Finish(result)
	if err != nil {
		err = fmt.Errorf("the command ran, but not all of its changes were made: %w", err)
	}
	if end.status == cordon.StatusCanceled {
		err = errors.Join(ctx.Err(), err)
	}
	return result, err
}

func (r *run) execute(s *streams) {
	defer r.broke("it ended with no status")
	shell := &vshell.Shell{Limits: r.preset, Programs: map[string]vshell.Program{}, Exceeded: r.exceeded, Broke: r.broke}
	shell.Limits.Programs, shell.Limits.Variable = int64(r.policy.Limits.MaxProcs), min(r.memory.limit, maxVariable)
	for _, name := range pythons {
		shell.Programs[name] = r.startPython
	}
	view := vfs.View{FS: r.files, Stdin: s.stdin, Stdout: s.stdout, Stderr: s.stderr}
	code := shell.Run(r.alive, vshell.Call{View: view, Args: r.cmd.Args, Env: r.cmd.Env, Dir: r.cmd.Dir})
	r.stop(&ending{status: cordon.StatusExited, code: code})
}

// wait does not wait for the shell to notice the end: it can no longer do anything.
func (r *run) wait(ctx context.Context) *ending {
	var timeout <-chan time.Time
	if r.policy.Limits.Timeout > 0 {
		timeout = time.After(r.policy.Limits.Timeout)
	}
	heap, tick := r.memory.watchHeap(), time.NewTicker(20*time.Millisecond)
	defer tick.Stop()
	for signals := r.cmd.Signals; r.alive.Err() == nil; {
		select {
		case <-r.alive.Done():
		case <-ctx.Done():
			r.stop(&ending{status: cordon.StatusCanceled, code: killed})
		case <-timeout:
			r.stop(&ending{status: cordon.StatusTimedOut, code: timedOut})
		case <-tick.C:
			heap()
		case signal, open := <-signals:
			if r.signaled(signal); !open {
				signals = nil
			}
		}
	}
	end, _ := errors.AsType[*ending](context.Cause(r.alive))
	return end
}

func (r *run) enforcement() cordon.Enforcement {
	missing := []string{"outside-denials", "shell-memory", "subshells", "signals", "cpu-usage"}
	switch r.policy.Observe {
	case cordon.ObserveOff:
		missing = append(missing, "denials")
	case cordon.ObserveWrites:
		missing = append(missing, "read-denials")
	}
	return cordon.Enforcement{Backend: name, Tier: "in-process", Missing: missing}
}

func (r *run) Close() error {
	r.began.Store(true)
	r.stop(&ending{status: cordon.StatusCanceled, code: killed})
	r.python.close()
	r.memory.close()
	return nil
}
