package service

import (
	"cmp"
	"context"
	"os"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/runner"
)

// A Submission asks for one run.
type Submission struct {
	// By names the client in the audit trail.
	By string
	// Detached puts the run on record before it waits for its turn, for a client
	// that learns its ID before its end. A Key implies it.
	Detached bool
	// Of the submissions with one Key only the first runs. Digest covers all else of the request.
	Key, Digest string
	// Denials puts those among the output as they happen.
	Denials bool
	// Lossless has the command wait for [Run.Consume], until [Run.Abandon].
	Lossless bool
	// Command and Workspace are for the record of a run that has not started.
	Command   cordon.Command
	Workspace string
	// Start calls the runner. streams has the outputs and the Started to give it.
	Start func(ctx context.Context, r *runner.Runner, streams cordon.Command) (*cordon.Result, error)
}

// Unrecorded is the refusal for a store that failed.
func Unrecorded(err error) error {
	return cordon.GateAudit.Refuse("", "it cannot be recorded, so nothing was done: %v", err)
}

// Submit accepts a run, which then waits for its turn and goes on whatever becomes of ctx.
// If the key was used before, earlier is the ID of that run, and nothing is accepted.
func (t *Tenant) Submit(ctx context.Context, s Submission) (run *Run, earlier string, err error) {
	if err := t.admit(s.Workspace); err != nil {
		earlier, err = t.Repeat(ctx, s, err)
		return nil, earlier, err
	}
	run = &Run{ID: trail.NewID(), Done: make(chan struct{}), tenant: t, submission: s, log: newLog()}
	run.log.lossless = s.Lossless
	life, cancel := context.WithCancel(trail.WithCaller(context.WithoutCancel(ctx), run.ID, s.By))
	run.cancel = cancel
	t.enlist(run, run.ID) // before anyone can learn of it from the record
	if s.Detached || s.Key != "" {
		var first trail.Acceptance
		run.accepted, first, err = t.Trail.Accept(life, trail.Acceptance{
			ID:      run.ID,
			Key:     s.Key,
			Digest:  s.Digest,
			Request: s.request(),
		})
		if run.accepted == nil {
			cancel()
			t.dismiss(run, false)
			t.service.working.Done()
			if err != nil {
				return nil, "", Unrecorded(err)
			}
			return nil, first.ID, s.matches(first)
		}
	}
	go func() {
		defer t.service.working.Done()
		defer cancel()
		defer context.AfterFunc(t.service.life, cancel)()
		run.execute(life)
	}()
	return run, "", nil
}

// Repeat is for a submission that cannot be taken now, and returns why not unless its key was
// used before. A retry starts nothing, and a refusal would tell its client that nothing had run.
func (t *Tenant) Repeat(ctx context.Context, s Submission, whyNot error) (earlier string, err error) {
	if s.Key == "" {
		return "", whyNot
	}
	switch first, err := t.Trail.Earlier(ctx, s.Key); {
	case err != nil:
		return "", Unrecorded(err)
	case first.ID != "":
		return first.ID, s.matches(first)
	}
	return "", whyNot
}

func (s Submission) matches(first trail.Acceptance) error {
	if first.Digest != s.Digest {
		return refusal(ErrConflict, "use a new key for each new request",
			"the Idempotency-Key was used for another request, as run %s", first.ID)
	}
	return nil
}

func (s Submission) request() trail.Request {
	secrets := redact.New(s.Command.Args, os.Environ(), s.Command.Env)
	return trail.Request{
		Args:      secrets.Args(s.Command.Args),
		Dir:       secrets.Name(cmp.Or(s.Command.Dir, s.Workspace)),
		Workspace: s.Workspace,
		By:        s.By,
	}
}

// Do is for work that is no run but may wait for a person.
// It has a place in the queue, and a drain ends it as it does a run.
func (t *Tenant) Do(ctx context.Context, workspace string, work func(context.Context) error) error {
	if err := t.admit(workspace); err != nil {
		return err
	}
	defer t.service.working.Done()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.leaveQueue(workspace)
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.service.life, cancel)()
	return work(ctx)
}

func (t *Tenant) admit(workspace string) error {
	if err := t.service.enter(); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if l := t.service.Limits; t.admitted >= l.Runs+l.Queue {
		t.service.working.Done()
		t.service.Telemetry.TurnedAway(t.Name)
		return refusal(ErrBusy, "send it again in a moment",
			"the tenant has %d runs going or waiting, which is the most", t.admitted)
	}
	if workspace != "" && workspace == t.deleting {
		t.service.working.Done()
		return refusal(ErrBusy, "send it again in a moment", "the workspace %s is being deleted", WorkspaceName(workspace))
	}
	t.admitted++
	t.wanted[workspace]++
	return nil
}

// leaveQueue undoes admit. t.mu is held.
func (t *Tenant) leaveQueue(workspace string) {
	t.admitted--
	t.wanted[workspace]--
	if t.wanted[workspace] == 0 {
		delete(t.wanted, workspace)
	}
}
