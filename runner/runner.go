// Package runner is the one path that every run takes: gates, approval, the
// audit record, and only then a backend. Package setup makes the [Runner] that
// the cordon command would use.
package runner

import (
	"context"
	"errors"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/store"
)

// A Runner runs commands on a backend and records them. It is safe for
// concurrent use.
type Runner struct {
	// Every method needs Store, and those that run a command or a sandbox need Backend.
	Backend cordon.Backend
	Store   *store.Store
	// Approver may be nil. Requests then only wait in the store.
	Approver Approver
	// Notify, if not nil, is called in a goroutine when a request waits and no person has been shown it: there is
	// no Approver, or that has called [Unattended]. The request has lost its secrets, the policy is the run's
	// as enforced, or empty for an apply or an undo, and ctx ends with the wait.
	Notify func(ctx context.Context, request Request, policy cordon.Policy)
	// Host is whom the commands run for. Nil means this process.
	Host *cordon.Host
	// Secrets, if not nil, has the values of the policies' secrets, whose own sources are then never read.
	Secrets cordon.SecretStore
	// Levels has the tools that are not [LevelSafe].
	Levels map[Tool]Level
	// Scripts is off until it is set, as to [DefaultScripts].
	Scripts Scripts
	// ScriptGate wraps the backend of a [cordon.Policy.Hooked] command, so that each skill's script that it
	// starts is a run of its own under the policy. The cordon command sets it. Without it such a command is refused.
	ScriptGate func(cordon.Backend, cordon.Policy) cordon.Backend
	// ApprovalTimeout is how long a request waits for its answer. Zero means five minutes.
	ApprovalTimeout time.Duration
	// Expiry is how long a run can be elevated after it ends. Zero means an hour.
	Expiry        time.Duration
	PreviewLimits PreviewLimits
	UndoLimits    UndoLimits
}

const (
	defaultApprovalTimeout = 5 * time.Minute
	defaultExpiry          = time.Hour
)

// usable is the first check of every exported method.
func (r *Runner) usable() error {
	switch {
	case r == nil:
		return errors.New("the Runner is nil; setup.Load makes one")
	case r.Store == nil || r.trail().Dir() == "":
		return errors.New("the Runner has no Store; set one from store.New, or use setup.Load")
	}
	return nil
}

var errNoBackend = errors.New("the Runner has no Backend; set one such as local.New, or use setup.Load")

func (r *Runner) trail() *trail.Trail { return (*trail.Trail)(r.Store) }

// Refuse records that a front end refused a command before it came to [Runner.Run].
// It returns the refusal.
func (r *Runner) Refuse(ctx context.Context, cmd cordon.Command, workspace string, refusal *cordon.Refusal) error {
	if err := r.usable(); err != nil {
		return errors.Join(refusal, err)
	}
	j := r.newJob(cmd, cordon.Policy{Workspace: workspace})
	r.plugIn(j)
	return r.refuse(ctx, j, refusal)
}

// unrecorded returns the refusal for a store that failed, or nil if it did not.
func (r *Runner) unrecorded(ctx context.Context, err error) error {
	return r.auditRefusal(ctx, "the run cannot be recorded, so it was not started", err)
}

// recorded returns the run with this ID, or with an ID that starts so.
func (r *Runner) recorded(ctx context.Context, id string, gate cordon.Gate) (trail.Run, error) {
	run, err := r.trail().Run(ctx, id)
	if errors.Is(err, trail.ErrNoRun) {
		return run, gate.Refuse("`cordon runs` lists them", "no single run has the id %.80q", id)
	}
	return run, r.unreadable(ctx, err)
}

// unreadable is unrecorded for what only reads.
func (r *Runner) unreadable(ctx context.Context, err error) error {
	return r.auditRefusal(ctx, "the audit trail cannot be read", err)
}

func (r *Runner) auditRefusal(ctx context.Context, what string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return cordon.GateAudit.Refuse(r.trail().Hint(err), "%s: %v", what, err)
}
