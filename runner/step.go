package runner

import (
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// A step is what one feature adds to the path in run.go, for one attempt. Any hook may be nil.
// A step keeps its own state, and hands its clean-up to [job.onRelease].
type step struct {
	// The gates, in order. An error stops the run, and is recorded if it is a refusal.

	// checkCall stands in for [job.checkCommand], where the job's Args are not the command.
	checkCall func(context.Context) error
	// check refuses what the feature cannot do, and makes what the later gates must see.
	check func(context.Context) error
	// plan works out the command, once the standing grants are known.
	plan func(context.Context) error
	// acquire takes what only an approved run may hold. asked says that the run has waited for a person.
	acquire func(ctx context.Context, asked bool) error

	// What runs, and what is said of it. These are called at any time, also from two
	// goroutines at once, and change nothing but their argument.

	editCommand  func(*cordon.Command)
	editPolicy   func(*cordon.Policy)
	editQuestion func(*Request)
	editRecord   func(*trail.Request)
	// grants are checked against the ceilings as standing grants are.
	grants func() []trail.Standing

	// The run.

	wrapBackend  func(cordon.Backend) cordon.Backend
	wrapPrepared func(cordon.Prepared) (cordon.Prepared, error)
	// supersede calls record, which puts an elevation on record, and retires what the first run left.
	supersede func(record func() error) error

	// After the run.

	// review adds to the result before it is recorded.
	review func(*cordon.Result)
	// editOffer changes what an elevation would run.
	editOffer func(*terms)
	// followUp may return another run's result. The attempt is on record and released by then.
	followUp func(context.Context, *cordon.Result) (*cordon.Result, error)
}

// steps has a method for each hook, which calls it on every step that has it.
type steps []step

func (j *job) checkCall(ctx context.Context) error {
	for _, s := range j.steps {
		if s.checkCall != nil {
			return s.checkCall(ctx)
		}
	}
	return j.checkCommand()
}

func (all steps) check(ctx context.Context) error {
	for _, s := range all {
		if s.check == nil {
			continue
		}
		if err := s.check(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (all steps) plan(ctx context.Context) error {
	for _, s := range all {
		if s.plan == nil {
			continue
		}
		if err := s.plan(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (all steps) acquire(ctx context.Context, asked bool) error {
	for _, s := range all {
		if s.acquire == nil {
			continue
		}
		if err := s.acquire(ctx, asked); err != nil {
			return err
		}
	}
	return nil
}

func (all steps) editCommand(cmd *cordon.Command) {
	for _, s := range all {
		if s.editCommand != nil {
			s.editCommand(cmd)
		}
	}
}

func (all steps) editPolicy(policy *cordon.Policy) {
	for _, s := range all {
		if s.editPolicy != nil {
			s.editPolicy(policy)
		}
	}
}

func (all steps) editQuestion(request *Request) {
	for _, s := range all {
		if s.editQuestion != nil {
			s.editQuestion(request)
		}
	}
}

func (all steps) editRecord(request *trail.Request) {
	for _, s := range all {
		if s.editRecord != nil {
			s.editRecord(request)
		}
	}
}

func (all steps) review(result *cordon.Result) {
	for _, s := range all {
		if s.review != nil {
			s.review(result)
		}
	}
}

func (all steps) editOffer(next *terms) {
	for _, s := range all {
		if s.editOffer != nil {
			s.editOffer(next)
		}
	}
}

func (all steps) grants() (grants []trail.Standing) {
	for _, s := range all {
		if s.grants != nil {
			grants = append(grants, s.grants()...)
		}
	}
	return grants
}

func (all steps) wrapBackend(backend cordon.Backend) cordon.Backend {
	for _, s := range all {
		if s.wrapBackend != nil {
			backend = s.wrapBackend(backend)
		}
	}
	return backend
}

// wrapPrepared closes the boundary if a step refuses it.
func (all steps) wrapPrepared(prepared cordon.Prepared) (cordon.Prepared, error) {
	for _, s := range all {
		if s.wrapPrepared == nil {
			continue
		}
		wrapped, err := s.wrapPrepared(prepared)
		if err != nil {
			_ = prepared.Close()
			return nil, err
		}
		prepared = wrapped
	}
	return prepared, nil
}

func (all steps) supersede(record func() error) error {
	for _, s := range all {
		if s.supersede != nil {
			inner := record
			record = func() error { return s.supersede(inner) }
		}
	}
	return record()
}

func (all steps) followUp(ctx context.Context, result *cordon.Result) (*cordon.Result, error) {
	for _, s := range all {
		if s.followUp == nil {
			continue
		}
		var err error
		result, err = s.followUp(ctx, result)
		if err != nil {
			return result, err
		}
	}
	return result, nil
}

// prepareFunc makes a backend of a function, for [step.wrapBackend].
type prepareFunc func(context.Context, cordon.Command, cordon.Policy) (cordon.Prepared, error)

func (f prepareFunc) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	return f(ctx, cmd, policy)
}
