package trail

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/exact"
	"github.com/cordon-run/cordon/internal/filelock"
)

// A Request is what was asked to be run.
type Request struct {
	Args      []string `json:"args"`
	Dir       string   `json:"dir"`
	Workspace string   `json:"workspace"`
	// Env has the names of the command's variables, and never their values.
	Env []string `json:"env,omitempty"`
	// Elevates is the run whose offer this one uses up, and Grant what it adds.
	Elevates string        `json:"elevates,omitempty"`
	Grant    *cordon.Grant `json:"grant,omitempty"`
	// Standing is what the workspace's standing grants add.
	Standing *cordon.Grant `json:"standing,omitempty"`
	// Scratch is the folder of a scratch run, and Replays the run that this one repeats.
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
	Message string `json:"message"`
}

// A Recording is a run that has a start and no end yet. One of its methods ends it.
type Recording struct {
	id    string
	trail *Trail
	lock  *os.File
}

// NewID returns an id for a run or a request.
func NewID() string { return strings.ToLower(rand.Text()[:12]) }

// Begin records a run, durably. If the request elevates a run, its offer is used
// up in the same step, or Begin fails with [ErrNoOffer].
func (t *Trail) Begin(ctx context.Context, id string, request Request, policy cordon.Policy) (*Recording, error) {
	body, err := exact.Marshal(policy)
	if err != nil {
		return nil, err
	}
	r := &Recording{id: id, trail: t}
	if r.lock, err = t.hold(id); err != nil {
		return nil, err
	}
	err = t.write(ctx, func(tx *sql.Tx) error {
		if request.Elevates != "" {
			if err := t.spend(ctx, tx, request.Elevates, r.id); err != nil {
				return err
			}
		}
		if _, err := tx.ExecContext(ctx, "INSERT OR IGNORE INTO policies VALUES (?, ?)", digest(body), string(body)); err != nil {
			return err
		}
		return t.append(ctx, tx, kindStart, r.id, start{request, digest(body)})
	})
	if err != nil {
		filelock.Remove(r.lock)
		return nil, err
	}
	return r, nil
}

// hold takes a lock that the kernel drops if this process dies, which marks a
// run as interrupted and a request as gone.
func (t *Trail) hold(id string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(t.lockPath(id)), 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(t.lockPath(id), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err == nil && !filelock.Try(lock) {
		filelock.Remove(lock)
		return nil, fmt.Errorf("%s cannot be locked", lock.Name())
	}
	return lock, err
}

// Finish records the result and what a replay needs, and with them an offer if that is not nil.
func (r *Recording) Finish(ctx context.Context, result cordon.Result, recipe []byte, offer *Offer) error {
	defer filelock.Remove(r.lock)
	t := r.trail
	out := t.clip(&result)
	out.recipe = string(recipe)
	return t.write(ctx, func(tx *sql.Tx) error {
		ended := outcome{Result: result}
		if out.size() > 0 {
			ended.Output = out.digest()
			if err := t.saveOutput(ctx, tx, r.id, out); err != nil {
				return err
			}
		}
		if offer != nil {
			if err := t.saveOffer(ctx, tx, r.id, *offer); err != nil {
				return err
			}
		}
		return t.append(ctx, tx, kindOutcome, r.id, ended)
	})
}

// Fail records that the run has no result, because of a refusal or another error.
func (r *Recording) Fail(ctx context.Context, cause error) error {
	defer filelock.Remove(r.lock)
	var refused *cordon.Refusal
	if errors.As(cause, &refused) {
		return r.trail.note(ctx, kindRefusal, r.id, refusal{Error: refused})
	}
	return r.trail.note(ctx, kindFailure, r.id, failure{cause.Error()})
}

// Refuse records a request that was refused before it was begun.
func (t *Trail) Refuse(ctx context.Context, id string, request Request, cause *cordon.Refusal) error {
	return t.note(ctx, kindRefusal, id, refusal{&request, cause})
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
	// Refusal says why not.
	Refusal *cordon.Refusal `json:"refusal,omitempty"`
}

// Answer records a refusal that no request led to.
func (t *Trail) Answer(ctx context.Context, run string, approval Approval) error {
	return t.note(ctx, kindApproval, run, approval)
}

func (t *Trail) note(ctx context.Context, kind, run string, body any) error {
	return t.write(ctx, func(tx *sql.Tx) error { return t.append(ctx, tx, kind, run, body) })
}
