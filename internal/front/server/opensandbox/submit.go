package opensandbox

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/runner"
)

// A job is a run that the sandbox's end cancels.
type job struct {
	*service.Run
	// started stays open if it ends without starting.
	started chan struct{}
}

// submit is the one way into a sandbox. cmd's outputs get every byte, and hold the command up if they are slow.
func (c *call) submit(cmd cordon.Command, policy cordon.Policy, detached bool) (job, error) {
	b := c.box
	b.mu.Lock()
	if b.life.Err() != nil {
		b.mu.Unlock()
		return job{}, noSandbox(b.id)
	}
	b.busy.Add(1)
	b.mu.Unlock()

	started := make(chan struct{})
	announce := sync.OnceFunc(func() { close(started) }) // an approval can start it again
	run, _, err := c.tenant.Submit(c.ctx, service.Submission{
		By:        c.by,
		Detached:  detached,
		Command:   cmd,
		Workspace: policy.Workspace,
		Start: func(ctx context.Context, r *runner.Runner, streams cordon.Command) (*cordon.Result, error) {
			cmd := cmd
			if detached { // our own API can follow it too
				cmd.Stdout, cmd.Stderr = io.MultiWriter(streams.Stdout, cmd.Stdout), io.MultiWriter(streams.Stderr, cmd.Stderr)
			}
			cmd.Started = func(id string) {
				streams.Started(id)
				announce()
			}
			return r.Run(ctx, cmd, policy)
		},
	})
	if err != nil {
		b.busy.Done()
		return job{}, err
	}
	go func() {
		defer b.busy.Done()
		defer context.AfterFunc(b.life, run.Cancel)()
		<-run.Done
	}()
	return job{run, started}, nil
}

// outcome waits. It takes a run that was cancelled for a result, but not one whose end could not be recorded.
func (j job) outcome() (*cordon.Result, error) {
	<-j.Done
	if j.Result != nil && (j.Err == nil || j.Result.Status == cordon.StatusCanceled) {
		return j.Result, nil
	}
	return nil, j.Err
}

// notices says what the sandbox did to a command, for which the protocol has no field.
func notices(result *cordon.Result) (lines []string) {
	say := func(format string, args ...any) {
		lines = append(lines, "cordon: "+textfmt.Line(fmt.Sprintf(format, args...)))
	}
	const most = 20
	for _, d := range result.Denials[:min(len(result.Denials), most)] {
		say("denied: %s %s (%s)", d.Op, d.Target, d.Rule)
	}
	if len(result.Denials) > most || result.DenialsOmitted > 0 {
		say("more was denied; see run %s", result.ID)
	}
	for _, name := range result.SetAside[:min(len(result.SetAside), most)] {
		say("a protected file was set aside as %s", name)
	}
	switch result.Status {
	case cordon.StatusTimedOut:
		say("the command timed out")
	case cordon.StatusLimitExceeded:
		say("the command exceeded its %s limit", result.Limit)
	case cordon.StatusCanceled:
		say("the command was interrupted")
	case cordon.StatusSignaled:
		say("the command was ended by %s", result.Signal)
	}
	return lines
}
