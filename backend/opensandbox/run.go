package opensandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
)

// A run is a prepared command.
type run struct {
	*Backend
	// cmd has the container's paths.
	cmd     cordon.Command
	limits  cordon.Limits
	folders []folder
	spec    spec
	owner   string

	box                   *sandbox
	hasTurn, reused, sent bool

	started bool
	// sound says that the sandbox runs nothing, and that what it holds is known.
	sound   bool
	closing sync.Once
	closed  error
}

// lateness is how long after a timeout the daemon may still report it.
const lateness = 2 * time.Second

var errOverdue = errors.New("the daemon has not ended the command in time")

func (r *run) Run(ctx context.Context) (*cordon.Result, error) {
	if r.started {
		return nil, errors.New("a prepared command runs only once")
	}
	r.started = true
	defer r.Close() // which keeps its error for the caller's own Close
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	result := &cordon.Result{Denials: []cordon.Denial{}, Changed: []string{}, Enforcement: r.enforcement()}
	running, stop := untilSignal(ctx, r.cmd.Signals)
	err := r.perform(running, result)
	signal := stop()
	switch {
	case err == nil:
	case ctx.Err() != nil:
		endBy(result, cordon.StatusCanceled, syscall.SIGKILL, "")
		err = ctx.Err()
	case signal != 0:
		endBy(result, cordon.StatusSignaled, signal, endings[signal])
		err = nil
	default:
		return nil, err
	}
	if r.sound {
		return result, nil
	}
	result.Enforcement.Missing = append(result.Enforcement.Missing, cordon.GuaranteeChanged)
	// Only the kill has ended this command.
	if failed := r.Close(); failed != nil {
		return result, errors.Join(err, failed)
	}
	return result, err
}

// endBy sets how a command ended, with the exit code that a shell gives for the signal.
func endBy(result *cordon.Result, status cordon.Status, signal syscall.Signal, name string) {
	result.Status = status
	result.Limit = ""
	result.Signal = name
	result.ExitCode = 128 + int(signal)
}

func (r *run) perform(ctx context.Context, result *cordon.Result) (err error) {
	out := newOutput(r.cmd, r.limits)
	if r.sent {
		err = r.box.unpack(ctx)
	}
	if err == nil {
		err = r.box.put(ctx, "run", strings.NewReader(r.box.runScript(r.cmd, capture.Merged(r.cmd))))
	}
	if err != nil {
		return r.server.explain(ctx, "stage the files", err, false)
	}
	r.box.owner = r.owner
	began := time.Now()
	status, err := r.follow(ctx, out)
	wall := time.Since(began)
	lost := false
	if err == nil {
		lost, err = r.completeOutput(ctx, out, status)
	}
	out.finish(result)
	result.Usage.WallMS = wall.Milliseconds()

	switch {
	case errors.Is(err, errOverdue):
		result.Status, result.ExitCode = cordon.StatusTimedOut, 124
		result.Truncated = true // the daemon may not have sent all, and cannot be asked
		return nil
	case errors.Is(err, errOverflow):
		endBy(result, cordon.StatusLimitExceeded, syscall.SIGKILL, "")
		result.Limit = cordon.LimitOutput
	case errors.Is(err, errNoReader):
		endBy(result, cordon.StatusSignaled, syscall.SIGPIPE, "SIGPIPE")
	case err != nil:
		return r.server.explain(ctx, "run the command", err, !undelivered(err))
	case status == killed && wall >= r.limits.Timeout:
		result.Status, result.ExitCode = cordon.StatusTimedOut, 124
	case status == killed:
		endBy(result, cordon.StatusSignaled, syscall.SIGKILL, "SIGKILL")
	default:
		result.Status, result.ExitCode = cordon.StatusExited, status
	}
	result.Truncated = result.Truncated || lost
	if err := r.box.fetch(ctx, r.folders, result); err != nil {
		return r.server.explain(ctx, "bring the changes back", err, true)
	}
	r.sound = true
	return nil
}

// completeOutput restores what the daemon has not sent. Output that cannot be had is a failure, except
// after a kill: those streams have no end to check for, so lost then says that they may be incomplete.
func (r *run) completeOutput(ctx context.Context, out *output, status int) (lost bool, err error) {
	err = r.inTime(ctx, longWait, func(ctx context.Context) error { return out.restore(ctx, r.box) })
	switch {
	case errors.Is(err, errOverflow), errors.Is(err, errNoReader), errors.Is(err, errOverdue), ctx.Err() != nil:
		return false, cmp.Or(err, ctx.Err())
	case status == killed:
		return err != nil, nil
	case out.whole():
		return false, nil
	}
	noise, _ := out.noise.Text()
	reason := fmt.Sprintf("some of its output is lost, at status %d %s", status, noise)
	return true, fault{cordon.FailureLost, strings.TrimSpace(reason)}
}

// follow runs the command, and takes its output as it comes.
func (r *run) follow(ctx context.Context, out *output) (int, error) {
	var status int
	err := r.inTime(ctx, r.limits.Timeout+r.limits.Grace+lateness, func(ctx context.Context) (err error) {
		status, err = r.box.execute(ctx, "exec sh "+quote(r.box.own("run")), r.limits.Timeout, out.take)
		return err
	})
	if err != nil {
		return 0, err
	}
	return status, nil
}

// inTime gives up on a step even if the daemon says nothing or a writer blocks.
func (r *run) inTime(ctx context.Context, limit time.Duration, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errOverdue)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- step(ctx) }()
	select {
	case err := <-done:
		if ctx.Err() == nil {
			return err
		}
	case <-ctx.Done():
		select {
		case <-done: //nolint:errcheck // the context has the cause
		case <-time.After(r.limits.Grace):
		}
	}
	return context.Cause(ctx)
}

func (r *run) enforcement() cordon.Enforcement {
	missing := []cordon.Guarantee{
		cordon.GuaranteeReadDenials,
		cordon.GuaranteeOutsideDenials,
		cordon.GuaranteeSignals,
		cordon.GuaranteeProcessLimit,
		cordon.GuaranteeMemoryReport,
		cordon.GuaranteeUsage,
	}
	if len(r.spec.allow) > 0 {
		missing = append(missing, cordon.GuaranteeHostChecks)
	}
	if r.reused {
		missing = append(missing, cordon.GuaranteeFreshSandbox)
	}
	return cordon.Enforcement{Backend: backendName, Tier: cordon.TierContainer, Missing: missing}
}

// Close kills the sandbox, unless it is fit for reuse.
func (r *run) Close() error {
	r.closing.Do(func() {
		r.started = true
		if r.sound && r.options.Reuse {
			r.closed = r.keep(r.box)
		} else {
			r.closed = r.box.kill()
		}
		if r.hasTurn {
			r.turn.give()
		}
	})
	return r.closed
}
