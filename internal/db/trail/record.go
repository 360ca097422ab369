package trail

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
)

// A Request is what was asked to be run.
type Request struct {
	Args      []string `json:"args"`
	Dir       string   `json:"dir"`
	Workspace string   `json:"workspace"`
	// By is who asked, if that was not the user of this machine.
	By string `json:"by,omitempty"`
	// Env has the names of the command's variables, and never their values.
	Env []string `json:"env,omitempty"`
	// Elevates is the run whose offer this one uses up, and Grant what it adds.
	Elevates string        `json:"elevates,omitempty"`
	Grant    *cordon.Grant `json:"grant,omitempty"`
	// Standing is what the workspace's standing grants add.
	Standing *cordon.Grant `json:"standing,omitempty"`
	// Scratch is the directory of a scratch run, and Replays the run that this one repeats.
	Scratch string `json:"scratch,omitempty"`
	Replays string `json:"replays,omitempty"`
	// Previewed says that its changes to the workspace are kept apart.
	Previewed bool `json:"previewed,omitempty"`
	// Script is set for a skill's script. Until its command is known, Args has the skill, the script and its arguments.
	Script *Script `json:"script,omitempty"`
}

// A Script names a skill's script, and as far as it got, the files and the grant that it ran with.
type Script struct {
	Skill  string `json:"skill"`
	Path   string `json:"path"`
	Dir    string `json:"dir,omitempty"`
	Digest string `json:"digest,omitempty"`
	Grant  string `json:"grant,omitempty"`
	// Call is as the caller put it: the skill, the script and its arguments.
	Call []string `json:"call,omitempty"`
}

type start struct {
	Request
	Policy string `json:"policy_digest"`
	// Began is set if the run started earlier, in a trail that has since been deleted or replaced.
	Began time.Time `json:"began,omitzero"`
}

type refusal struct {
	*Request
	Error *cordon.Refusal `json:"error"`
}

type outcome struct {
	cordon.Result
	// These hide the result's own: output is kept apart, as it is dropped sooner.
	Stdout string `json:"stdout,omitempty"`
	Stderr string `json:"stderr,omitempty"`
	Output string `json:"output_digest,omitempty"`
}

type failure struct {
	Message string          `json:"message"`
	Failure *cordon.Failure `json:"failure,omitempty"`
}

func (f failure) status() cordon.Status {
	if f.Failure != nil && f.Failure.Kind == cordon.FailureLost {
		return StatusLost
	}
	return StatusFailed
}

// A Recording is a run that has a start and no end yet. One of its methods ends it.
type Recording struct {
	id    string
	trail *Trail
	hold  *hold
	// These are kept to record the start again.
	request Request
	policy  []byte
	began   time.Time

	replaced bool
}

// NewID returns an id for a run or a request.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// Begin records a run, durably. If the request elevates a run, its offer is used
// up in the same step, or Begin fails with [ErrNoOffer].
func (t *Trail) Begin(ctx context.Context, id string, request Request, policy cordon.Policy) (*Recording, error) {
	body, err := bytejson.Marshal(policy)
	if err != nil {
		return nil, err
	}
	r := &Recording{id: id, trail: t, request: request, policy: body, began: time.Now().UTC()}
	r.hold, err = t.hold(id)
	if err != nil {
		return nil, err
	}
	err = t.write(ctx, func(tx *txn) error {
		if request.Elevates != "" {
			if err := t.spend(tx, request.Elevates, r.id); err != nil {
				return err
			}
		}
		if err := r.hold.announce(tx); err != nil {
			return err
		}
		return r.start(tx, time.Time{})
	})
	if err != nil {
		r.hold.release()
		return nil, err
	}
	t.db.warmed.Do(func() { go t.db.compileAhead(ctx) })
	return r, nil
}

func (r *Recording) start(tx *txn, began time.Time) error {
	t, sum := r.trail, digest(r.policy)
	err := tx.exec("INSERT INTO policies VALUES (?, ?, ?) ON CONFLICT DO NOTHING", t.options.Tenant, sum, string(r.policy))
	if err != nil {
		return err
	}
	return t.enter(tx, kindStart, r.id, start{r.request, sum, began}, r.request, StatusRunning)
}

// end records the run's last event and releases it. If the state directory was deleted or replaced
// meanwhile, it first records the start again in the trail that is there now, and tells record so.
func (r *Recording) end(ctx context.Context, synced bool, e ending, record func(tx *txn, restarted bool) error) error {
	defer r.hold.release()
	t := r.trail
	const tries = 3
	for range tries {
		var pool *sql.DB
		err := t.persist(ctx, synced, func(tx *txn) error {
			pool = tx.pool
			restarted, err := r.restart(tx)
			if err != nil {
				return err
			}
			return t.endIn(tx, r.hold, StatusRunning, e, func(tx *txn) error { return record(tx, restarted) })
		})
		if pool == nil || t.db.stillInPlace(pool) {
			if err == nil {
				r.hold.claim.settled.Store(true)
			}
			return err
		}
	}
	return errors.New(t.db.dir + " keeps being deleted")
}

func (r *Recording) restart(tx *txn) (restarted bool, err error) {
	if tx.dialect != nil {
		return false, nil
	}
	status := string(StatusQueued)
	err = optional(tx.row(statusOfRun, r.trail.options.Tenant, r.id).Scan(&status))
	if err != nil || status != string(StatusQueued) {
		return false, err
	}
	return true, r.start(tx, r.began)
}

// Replaced reports, after [Recording.Finish], whether the trail that had the run's start was deleted or replaced.
func (r *Recording) Replaced() bool { return r.replaced }

// Confirm returns nil once the run may start, and waits for a database server that is away. The record
// may be minutes old, as after a wait for a worker, and nothing is to start whose end cannot be recorded.
func (r *Recording) Confirm(ctx context.Context) error {
	if r.trail.db.dialect == nil {
		return nil
	}
	return r.trail.throughOutage(ctx, func() error { return r.trail.Ping(ctx) })
}

// Finish records the result and what a replay needs, and with them an offer if that is not nil.
// They are as durable as the command's own changes to files, unless a server has promised the run to a client.
func (r *Recording) Finish(ctx context.Context, result cordon.Result, recipe []byte, offer *Offer) error {
	t := r.trail
	out := t.clip(&result)
	out.recipe = string(recipe)
	var seq int64
	synced := t.db.holds.accepted(r.hold)
	err := r.end(ctx, synced, endingOf(result), func(tx *txn, restarted bool) (err error) {
		ended := outcome{Result: result}
		ended.TrailReplaced, r.replaced = restarted, restarted
		if out.size() > 0 {
			ended.Output = out.digest()
			if err := t.saveOutput(tx, r.id, out); err != nil {
				return err
			}
		}
		if offer != nil {
			if err := t.saveOffer(tx, r.id, *offer); err != nil {
				return err
			}
		}
		seq, err = t.appendAt(tx, time.Now(), kindOutcome, r.id, ended)
		return err
	})
	if err == nil && dueForTrim(seq) {
		_ = t.trim(ctx, time.Now()) // the run is on record, and a later one tries again
	}
	return err
}

// Fail records that the run has no result, because of a refusal or another error.
func (r *Recording) Fail(ctx context.Context, cause error) error {
	t := r.trail
	failed := failure{Message: cause.Error()}
	errors.As(cause, &failed.Failure)
	kind, status, body := kindFailure, failed.status(), any(failed)
	if refused, ok := errors.AsType[*cordon.Refusal](cause); ok {
		kind, status, body = kindRefusal, StatusRefused, refusal{Error: refused}
	} else if failed.Failure == nil && errors.Is(cause, context.Canceled) {
		kind, status, body = kindCancel, cordon.StatusCanceled, struct{}{}
	}
	return r.end(ctx, true, ending{status: status, failed: true}, func(tx *txn, _ bool) error {
		return t.append(tx, kind, r.id, body)
	})
}

// Refuse records a request that was refused before it was begun.
func (t *Trail) Refuse(ctx context.Context, id string, request Request, cause *cordon.Refusal) error {
	return t.write(ctx, func(tx *txn) error {
		return t.enter(tx, kindRefusal, id, refusal{&request, cause}, request, StatusRefused)
	})
}

// An Approval is the answer to a request, or the reason that none was made.
type Approval struct {
	Request  string       `json:"request,omitempty"`
	Kind     string       `json:"kind"`
	Tool     string       `json:"tool"`
	File     string       `json:"file,omitempty"`
	Stated   string       `json:"stated_reason,omitempty"`
	Approved bool         `json:"approved"`
	By       string       `json:"by"`
	Grant    cordon.Grant `json:"grant"`
	Exact    bool         `json:"exact,omitempty"`
	// Until and Workspace are set for a standing grant.
	Until     time.Time `json:"until,omitzero"`
	Workspace string    `json:"workspace,omitempty"`
	// Standing has the IDs of the standing grants that answered, if no person did.
	Standing []string `json:"standing,omitempty"`
	// Refusal says why not.
	Refusal *cordon.Refusal `json:"refusal,omitempty"`
}

// Answer records a refusal that no request led to.
func (t *Trail) Answer(ctx context.Context, run string, approval Approval) error {
	return t.note(ctx, kindApproval, run, approval)
}

func (t *Trail) note(ctx context.Context, kind, run string, body any) error {
	return t.write(ctx, func(tx *txn) error { return t.append(tx, kind, run, body) })
}
