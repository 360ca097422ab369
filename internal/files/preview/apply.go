package preview

import (
	"cmp"
	"context"
	"errors"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/git/provenance"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// An Order is to apply a preview, to undo that, or to discard it.
type Order struct {
	Run, By string
	Undo    bool
	// Seen, if set, is the [Summary.State] that the preview must be in.
	Seen string
	// OnlyOpen keeps a discard from taking away an undo.
	OnlyOpen bool
	// DryRun only checks that it could be carried out now.
	DryRun bool
	// Cause is empty for an order that names one run.
	Cause string
	// Hide and Protect add to what the run's own policy closed.
	Hide, Protect []string
}

// Apply carries out an order, whole or not at all. It is on record before it changes anything.
func (s *Store) Apply(ctx context.Context, o Order) (summary Summary, err error) {
	err = s.with(o.Run, func(p *stored) error {
		err := p.apply(ctx, o)
		summary = p.summary()
		return err
	})
	return summary, err
}

func (p *stored) apply(ctx context.Context, o Order) error {
	release, alone := statedir.Exclude(p.store.State, p.Roots[0])
	defer release()
	transaction, err := p.plan(o, alone)
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		// The refusal stands whether or not it can be recorded.
		_ = p.store.Record(o.Run, trail.PreviewEvent{
			Action:  actionName(o.Undo),
			Outcome: trail.PreviewRefused,
			By:      o.By,
			Reason:  refusal.Message,
		})
	}
	if err != nil || o.DryRun {
		return err
	}
	if !o.Undo {
		commits, err := provenance.Begin(p.store.State, p.Policy.Workspace, account.Of(p.Policy.Host).Home())
		if err != nil {
			return err
		}
		defer commits.End()
	}
	return transaction.Run(ctx)
}

// plan checks all that can be checked beforehand. alone says that no command runs in the workspace.
func (p *stored) plan(o Order, alone bool) (*filetree.Transaction, error) {
	if err := p.checkState(o); err != nil {
		return nil, err
	}
	rules, err := access.Compile(tightened(p.Policy, o), nil)
	if err != nil {
		return nil, err
	}
	transaction, err := p.journal.Plan(filetree.Intent{Undo: o.Undo, By: o.By, Tag: trail.NewID()})
	if err != nil {
		return nil, err
	}
	if stopped, rule := transaction.Forbidden(rules); len(stopped) > 0 {
		return nil, refuseForbidden(p.journal, stopped, rule)
	}
	if err := checkAlone(transaction, p.journal, rules, alone); err != nil {
		return nil, err
	}
	return transaction, transaction.Check()
}

func tightened(policy cordon.Policy, o Order) cordon.Policy {
	accepted := policy.AcceptUnconfined
	now := cordon.Policy{Files: cordon.Files{Hide: o.Hide, Protect: o.Protect}, AcceptUnconfined: accepted}
	policy, _ = access.Tighten(policy, now)
	return policy
}

func refuseForbidden(j *filetree.Journal, stopped []filetree.Location, rule cordon.Rule) error {
	return cordon.GatePolicy.Refuse("`cordon policy check write PATH` shows the rule",
		"nothing was changed, as the policy now keeps run %s from writing %s (%s)",
		j.Run, j.Roots.Some(stopped...), cmp.Or(rule, cordon.RuleProtected))
}

func checkAlone(t *filetree.Transaction, j *filetree.Journal, rules *access.Rules, alone bool) error {
	if at, found := t.FirstThatGitObeys(rules); found && !alone {
		return cordon.GatePolicy.Refuse("try again once `cordon runs` and `cordon sandbox list` show none there",
			"nothing was changed: git obeys %s, which cannot be replaced while a command runs in the workspace",
			j.Roots.Some(at))
	}
	return nil
}

func (p *stored) checkState(o Order) error {
	if err := p.checkSeen(o.Seen); err != nil {
		return err
	}
	switch {
	case p.journal.Interrupted():
		return cordon.GateArguments.Refuse(
			"`cordon previews` says why; `cordon discard "+p.Run+"` leaves the files as they are",
			"run %s is half applied or undone", p.Run)
	case o.Undo && p.isOpen():
		return cordon.GateArguments.Refuse("`cordon discard "+p.Run+"` drops its preview",
			"run %s is not applied, so there is nothing to undo", p.Run)
	case !o.Undo && !p.isOpen():
		return cordon.GateArguments.Refuse("`cordon undo "+p.Run+"` takes it back", "run %s is applied already", p.Run)
	}
	return nil
}

// checkSeen refuses an order that was given for a state which the preview has since left.
func (p *stored) checkSeen(seen string) error {
	now := p.summary().State
	if seen == "" || seen == now {
		return nil
	}
	return cordon.GateArguments.Refuse("look at it again, and then decide",
		"nothing was done, as the preview of run %s is now %s, and not %s", p.Run, now, seen)
}

// recover finishes or rolls back an apply or an undo that was interrupted.
func (p *stored) recover() (trail.PreviewEvent, error) {
	release, _ := statedir.Exclude(p.store.State, p.Roots[0])
	defer release()
	event, err := p.journal.Recover()
	return auditEvent(event), err
}
