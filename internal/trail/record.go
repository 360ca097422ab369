package trail

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cordon-run/cordon"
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
	ID    string
	trail *Trail
	lock  *os.File
}

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// Begin records a run, durably. If the request elevates a run, its offer is used
// up in the same step, or Begin fails with [ErrNoOffer].
func (t *Trail) Begin(ctx context.Context, request Request, policy cordon.Policy) (*Recording, error) {
	body, err := json.Marshal(policy)
	if err != nil {
		return nil, err
	}
	r := &Recording{ID: newID(), trail: t}
	// The kernel drops this lock if the process dies, which marks the run as interrupted.
	if err := os.MkdirAll(filepath.Dir(t.lockPath(r.ID)), 0o700); err != nil {
		return nil, err
	}
	if r.lock, err = os.OpenFile(t.lockPath(r.ID), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); err != nil {
		return nil, err
	}
	err = t.write(ctx, func(tx *sql.Tx) error {
		if !filelock.Try(r.lock) {
			return fmt.Errorf("%s cannot be locked", r.lock.Name())
		}
		if request.Elevates != "" {
			if err := t.spend(ctx, tx, request.Elevates, r.ID); err != nil {
				return err
			}
		}
		if _, err := tx.ExecContext(ctx, "INSERT OR IGNORE INTO policies VALUES (?, ?)", digest(body), string(body)); err != nil {
			return err
		}
		return t.append(ctx, tx, kindStart, r.ID, start{request, digest(body)})
	})
	if err != nil {
		r.release()
		return nil, err
	}
	return r, nil
}

func (r *Recording) release() {
	_ = os.Remove(r.lock.Name()) // an unlocked file means the same as none
	_ = r.lock.Close()
}

// Finish records the result, and with it an offer if that is not nil.
func (r *Recording) Finish(ctx context.Context, result cordon.Result, offer *Offer) error {
	defer r.release()
	t := r.trail
	out := t.clip(&result)
	return t.write(ctx, func(tx *sql.Tx) error {
		ended := outcome{Result: result}
		if out.size() > 0 {
			ended.Output = out.digest()
			if err := t.saveOutput(ctx, tx, r.ID, out); err != nil {
				return err
			}
		}
		if offer != nil {
			if err := t.saveOffer(ctx, tx, r.ID, *offer); err != nil {
				return err
			}
		}
		return t.append(ctx, tx, kindOutcome, r.ID, ended)
	})
}

// Fail records that the run has no result, because of a refusal or another error.
func (r *Recording) Fail(ctx context.Context, cause error) error {
	defer r.release()
	var refused *cordon.Refusal
	if errors.As(cause, &refused) {
		return r.trail.note(ctx, kindRefusal, r.ID, refusal{Error: refused})
	}
	return r.trail.note(ctx, kindFailure, r.ID, failure{cause.Error()})
}

// Refuse records a request that was refused before it was begun.
func (t *Trail) Refuse(ctx context.Context, request Request, cause *cordon.Refusal) error {
	return t.note(ctx, kindRefusal, newID(), refusal{&request, cause})
}

// An Approval is an answer to a run's offer.
type Approval struct {
	Approved bool         `json:"approved"`
	By       string       `json:"by"`
	Grant    cordon.Grant `json:"grant"`
	// Refusal says why not.
	Refusal *cordon.Refusal `json:"refusal,omitempty"`
}

// Answer records an approval, given or withheld.
func (t *Trail) Answer(ctx context.Context, run string, approval Approval) error {
	return t.note(ctx, kindApproval, run, approval)
}

func (t *Trail) note(ctx context.Context, kind, run string, body any) error {
	return t.write(ctx, func(tx *sql.Tx) error { return t.append(ctx, tx, kind, run, body) })
}
