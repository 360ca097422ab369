package virtual

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/virtual/vfs"
	"github.com/cordon-run/cordon/internal/virtual/vlink"
	"github.com/cordon-run/cordon/internal/virtual/vshell"
	"github.com/cordon-run/cordon/internal/virtual/wasipython"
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
	memory *memory

	backend *Backend
	// process is the run's until it is released. served gets nil if it is idle again.
	process   *process
	served    chan error
	releasing sync.Once

	// alive ends with an [*ending]. The files and the streams are closed to the command from then on.
	alive context.Context
	stop  context.CancelCauseFunc
	began atomic.Bool
}

func newRun(b *Backend, cmd cordon.Command, policy cordon.Policy, folders []filetree.Folder) *run {
	r := &run{cmd: cmd, policy: policy, preset: presets[b.options.Preset], backend: b, served: make(chan error, 1)}
	r.alive, r.stop = context.WithCancelCause(context.Background())
	r.memory = newMemory(policy.Limits.Memory, func() { r.exceeded(cordon.LimitMemory) })
	r.files = vfs.New(r.alive, vfs.Config{
		Folders: folders, Observe: policy.Observe, Umask: umask(policy.Host), Reserve: r.memory.reserveFiles,
	})
	r.files.AddPrivate(home)
	wasipython.AddTo(r.files, b.options.PythonLib, b.options.Packages)
	return r
}

func (r *run) checkDir() error {
	if info, err := (vfs.View{FS: r.files}).Stat(r.cmd.Dir, true); err != nil || !info.IsDir() {
		return cordon.GateArguments.Refuse("start in the workspace", "%s is not a folder that the command can see", r.cmd.Dir)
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
		go r.serve(streams)
	}
	end := r.wait(ctx)
	result := &cordon.Result{
		Status: end.status, ExitCode: end.code, Limit: end.limit, Signal: end.signal, Enforcement: r.enforcement(),
		Usage: cordon.Usage{WallMS: time.Since(start).Milliseconds(), MaxRSSBytes: r.memory.peak()},
	}
	r.release(end.status == cordon.StatusExited && end.note == "")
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

// serve gives the job to the interpreter, and does what that asks for.
func (r *run) serve(s *streams) {
	defer func() {
		if reason := recover(); reason != nil {
			r.broke(fmt.Sprint(reason))
		}
	}()
	job := vlink.Job{
		Args: r.cmd.Args, Env: r.cmd.Env, Dir: r.cmd.Dir, Workspace: r.files.Workspace(),
		Rounds: r.preset.Rounds, Commands: r.preset.Commands, Programs: int64(r.policy.Limits.MaxProcs),
		Variable: min(r.memory.limit, maxVariable), Memory: r.memory.limit + interpreterMemory/2,
	}
	err := r.process.Serve(job, vlink.Host{
		Files: r.files, Stdin: s, Stdout: s.stdout, Stderr: s.stderr,
		Reserve: r.memory.reservePython, Loading: r.memory.setLoading, Exceeded: r.exceeded, Broke: r.broke,
		Exited: func(status int) { r.stop(&ending{status: cordon.StatusExited, code: status}) },
	})
	if err != nil {
		r.process.kill()
		r.crashed(r.process.crash())
	}
	r.served <- err
}

// crashed names the limit behind one of Go's fatal errors. After another end it changes nothing.
func (r *run) crashed(reason string) {
	says := func(words string) bool { return strings.Contains(reason, words) }
	switch {
	case says("stack exceeds"), says("stack overflow"):
		r.exceeded(cordon.LimitSteps)
	case says("out of memory"), says("cannot allocate memory"), says("address space"):
		r.exceeded(cordon.LimitMemory)
	case says("signal: killed"): // by the OOM killer
		r.exceeded(cordon.LimitMemory)
	default:
		r.broke(reason)
	}
}

// release kills the process, unless the command has exited and left it fit for another run.
func (r *run) release(exited bool) {
	r.releasing.Do(func() {
		if r.memory.isLoading() {
			r.backend.finishCompiling()
		}
		if exited && r.backend.options.Reuse && r.becomesIdle() {
			r.backend.keepProcess(r.process)
		} else {
			r.process.kill()
		}
	})
}

func (r *run) becomesIdle() bool {
	select {
	case err := <-r.served:
		return err == nil
	case <-time.After(2 * settling):
		return false
	}
}

// wait returns the first reason for the run to end.
func (r *run) wait(ctx context.Context) *ending {
	var timeout <-chan time.Time
	if r.policy.Limits.Timeout > 0 {
		timeout = time.After(r.policy.Limits.Timeout)
	}
	tick := time.NewTicker(10 * time.Millisecond)
	defer tick.Stop()
	for signals := r.cmd.Signals; r.alive.Err() == nil; {
		select {
		case <-r.alive.Done():
		case <-ctx.Done():
			r.stop(&ending{status: cordon.StatusCanceled, code: killed})
		case <-timeout:
			r.stop(&ending{status: cordon.StatusTimedOut, code: timedOut})
		case <-tick.C:
			r.memory.check(r.process.memory())
		case signal, open := <-signals:
			r.signaled(signal)
			if !open {
				signals = nil
			}
		}
	}
	end, _ := errors.AsType[*ending](context.Cause(r.alive))
	return end
}

func (r *run) enforcement() cordon.Enforcement {
	missing := []cordon.Guarantee{
		cordon.GuaranteeOutsideDenials,
		cordon.GuaranteeSubshells,
		cordon.GuaranteeSignals,
		cordon.GuaranteeCPUUsage,
	}
	if !r.process.measured {
		missing = append(missing, cordon.GuaranteeShellMemory)
	}
	switch r.policy.Observe {
	case cordon.ObserveOff:
		missing = append(missing, cordon.GuaranteeDenials)
	case cordon.ObserveWrites:
		missing = append(missing, cordon.GuaranteeReadDenials)
	}
	return cordon.Enforcement{Backend: name, Tier: cordon.TierInterpreter, Missing: missing}
}

func (r *run) Close() error {
	r.began.Store(true)
	r.stop(&ending{status: cordon.StatusCanceled, code: killed})
	r.release(false)
	r.memory.close()
	return nil
}
