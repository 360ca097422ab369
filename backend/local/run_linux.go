package local

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/startup"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/host/supervise"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/linux/daemon"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/stdio"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// A confinement is a [boundary.Boundary] in this process, or a [daemon.Remote] for one in a lasting sandbox.
type confinement interface {
	Build(streams []int) (terminal int, err error)
	Start(ask boundary.Asker) error
	Signal(signal unix.Signal, all bool)
	Events() (stopped, ended <-chan struct{})
	Report(flushing context.Context) (*cordon.Result, initproc.Exit, error)
	Close() error
}

// A run is the caller's side of a command: its streams, its signals and its timeout.
type run struct {
	signals <-chan os.Signal
	limits  cordon.Limits
	streams *stdio.Streams
	inside  confinement
	// survivesSignals is as in [supervise.Life].
	survivesSignals bool

	started bool
	closing sync.Once
}

func (b *backend) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	return b.prepare(ctx, b.specFor(cmd, policy))
}

// Yields makes it a [startup.Yielder].
func (*backend) Yields() {}

func (b *backend) specFor(cmd cordon.Command, policy cordon.Policy) boundary.Spec {
	return boundary.Spec{
		Command: cmd,
		Policy:  policy,
		State:   b.state,
		// A lasting sandbox has chosen its tier.
		NoNamespaces:  policy.Sandbox == "" && b.knownToLackNamespaces(),
		HideProcesses: b.forTenants,
		NoTripwires:   b.noTripwires,
	}
}

// prepare builds the boundary, and builds it anew in the two cases where this host needs another.
func (b *backend) prepare(ctx context.Context, spec boundary.Spec) (cordon.Prepared, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(spec.Command.Args) == 0 {
		return nil, cordon.GateArguments.Refuse("set Command.Args", "there is no program to run")
	}
	var err error
	spec.ABI, err = b.landlockABI()
	if err != nil {
		return nil, err
	}
	if spec.NoNamespaces && len(spec.Layers) > 0 {
		return nil, mounts.ErrNoNamespaces
	}
	if err := access.Validate(spec.Policy); err != nil {
		return nil, err
	}
	// Here and not in a lasting sandbox's daemon, which has neither the caller's store nor its session.
	if spec.Secrets == nil {
		spec.Secrets, err = secrets.Read(ctx, spec.Policy, spec.Command.Secrets)
		if err != nil {
			return nil, err
		}
		spec.Command.Env = secrets.Environment(spec.Command.Env, spec.Secrets)
	}

	if spec.Command.Secrets != nil && spec.Policy.Sandbox != "" {
		spec.Policy = access.WithoutLogins(spec.Policy) // the daemon cannot tell that there is a store
	}

	r, err := b.newRun(ctx, spec)
	if err == nil {
		return r, nil
	}
	if errors.Is(err, boundary.ErrNoListener) {
		spec.Policy.Ask = false
		return b.prepare(ctx, spec)
	}
	failure, byHost := errors.AsType[*boundary.HostError](err)
	if !byHost {
		return nil, err
	}
	if !spec.NoNamespaces && b.lacksNamespaces(spec.ABI) {
		spec.NoNamespaces = true
		return b.prepare(ctx, spec)
	}
	return nil, failure.Refusal
}

// newRun opens the command's streams and builds its boundary.
func (b *backend) newRun(ctx context.Context, spec boundary.Spec) (*run, error) {
	extra, err := takeExtraFiles(&spec)
	if err != nil {
		return nil, err
	}
	limits := access.WithDefaults(spec.Policy.Limits)
	streams, err := stdio.Open(spec.Command, limits)
	if err != nil {
		return nil, fmt.Errorf("open the command's streams: %w", err)
	}
	spec.Streams = streams.Kinds
	spec.Policy.Files.Seal = slices.Concat(spec.Policy.Files.Seal, []string{spec.State})
	r := &run{signals: spec.Command.Signals, limits: limits, streams: streams}
	if spec.Policy.Sandbox == "" {
		own := boundary.New(spec)
		own.OnWait = func() { startup.Yield(ctx) }
		r.inside = own
	} else {
		startup.Yield(ctx)
		r.inside = daemon.NewRemote(ctx, spec, b.sandboxLacksNamespaces)
	}
	terminal, err := r.inside.Build(slices.Concat(streams.Files, extra))
	if err == nil {
		err = streams.Attach(terminal)
	} else {
		_ = unix.Close(terminal) // it may be -1
	}
	if err != nil {
		_ = r.Close()
		return nil, err
	}
	return r, nil
}

// takeExtraFiles notes the numbers of the command's further files, and returns their descriptors here.
func takeExtraFiles(spec *boundary.Spec) (files []int, _ error) {
	const first, last, most = 3, 9, 4
	for number, file := range spec.Command.ExtraFiles {
		if number < first || number > last || len(files) == most {
			return nil, cordon.GateArguments.Refuse("give up to four, with numbers from 3 to 9", "ExtraFiles cannot be passed")
		}
		spec.Extra = append(spec.Extra, number)
		files = append(files, int(file.Fd()))
	}
	return files, nil
}

func (r *run) Run(ctx context.Context) (*cordon.Result, error) { return r.RunAsking(ctx, nil) }

// RunAsking is Run in which a blocked syscall waits for ask, unless that is nil.
func (r *run) RunAsking(ctx context.Context, ask boundary.Asker) (*cordon.Result, error) {
	if r.started {
		return nil, errors.New("a prepared command runs only once")
	}
	r.started = true
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	asking, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	timeout := startTimeout(r.limits.Timeout)
	began := time.Now()
	r.streams.Start()
	if err := r.inside.Start(r.pauseWhileAsking(asking, timeout, ask)); err != nil {
		r.streams.Finish(&cordon.Result{})
		return nil, err
	}

	// Pass on signals and enforce the timeout, until the command is gone.
	stopped, ended := r.inside.Events()
	life := &supervise.Life{
		Send:     r.inside.Signal,
		Signals:  r.signals,
		Output:   r.streams.Output,
		Grace:    r.limits.Grace,
		TimedOut: timeout.expired,
		Stopped:  stopped,
		OnStop:   r.suspend,
		OnGrace:  stopAsking, // a waiting syscall keeps its process from handling the signal
	}
	life.SurvivesSignals = r.survivesSignals
	life.Await(ctx, ended)
	wall := time.Since(began)
	stopAsking()
	return r.collect(ctx, life, wall)
}

// suspend stops this process along with an interactive command, and continues the command afterwards.
func (r *run) suspend() {
	if r.streams.Suspend() {
		r.inside.Signal(unix.SIGCONT, false)
	}
}

// collect puts the result together from the boundary's report, the streams and how the command ended.
func (r *run) collect(ctx context.Context, life *supervise.Life, wall time.Duration) (*cordon.Result, error) {
	flushing, stopFlushing := context.WithCancel(ctx)
	if life.Ending() {
		stopFlushing()
	}
	result, exit, err := r.inside.Report(flushing)
	stopFlushing()
	life.Drain(ctx, r.streams.Drain())
	r.streams.Finish(result)
	if err != nil {
		return nil, err
	}
	result.Usage = cordon.Usage{WallMS: wall.Milliseconds(), CPUMS: exit.CPU.Milliseconds(), MaxRSSBytes: exit.MaxRSS}
	life.Conclude(result, exit.Status, boundary.LimitOf(exit))
	denials.DropProbes(result)
	denials.DropUnfeltLateFiles(result)
	if result.Left == cordon.LeftRunning {
		result.Left = r.leaveInBackground(life)
	}
	if result.Status == cordon.StatusCanceled {
		return result, ctx.Err()
	}
	return result, nil
}

func (r *run) Close() (err error) {
	r.closing.Do(func() { err = errors.Join(r.inside.Close(), r.streams.Close()) })
	return err
}
