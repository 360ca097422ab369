package server

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/front/service"
)

const (
	keyHeader      = "Idempotency-Key"
	replayedHeader = "Idempotent-Replayed"
)

// submitting makes a handler of a function that says what a request would run.
func submitting[In interface{ How() api.Manner }](
	plan func(*call, In) (service.Submission, error),
) func(*call, In) (sent, error) {
	return func(c *call, in In) (sent, error) {
		c.manner = in.How()
		return c.submit(in, c.manner.Async, func() (service.Submission, error) { return plan(c, in) })
	}
}

// validKey reports whether an idempotency key is 1 to 255 printable ASCII characters.
func validKey(key string) bool {
	if key == "" || len(key) > 255 {
		return false
	}
	return !strings.ContainsFunc(key, func(r rune) bool { return r < ' ' || r > '~' })
}

// submit starts a run, or finds the one that its key started, and answers in the manner that was asked for.
func (c *call) submit(request any, async bool, plan func() (service.Submission, error)) (sent, error) {
	s, err := plan()
	streams := !async && strings.Contains(c.r.Header.Get("Accept"), eventStream)
	s.By = c.by()
	s.Detached = async || streams
	s.Denials, s.Lossless = c.manner.DenialEvents, c.manner.Lossless && streams
	s.Key = c.r.Header.Get(keyHeader)
	if keys := c.r.Header.Values(keyHeader); len(keys) > 0 {
		if len(keys) > 1 || !validKey(s.Key) {
			return sent{}, cordon.GateArguments.Refuse("send one, of 1 to 255 printable ASCII characters",
				"the %s is not well-formed", keyHeader)
		}
		// With the key, which is not stored, so that the digest gives away no weak secret of the request.
		canonical, _ := json.Marshal([]any{s.Key, c.r.URL.Path, request})
		digest := sha256.Sum256(canonical)
		s.Digest = hex.EncodeToString(digest[:])
	}
	var run *service.Run
	var id string
	if err == nil {
		run, id, err = c.tenant.Submit(c.ctx, s)
	} else {
		id, err = c.tenant.Repeat(c.ctx, s, err) // the folder, sandbox or skill may have gone since the first try
	}
	switch {
	case errors.Is(err, service.ErrConflict):
		return sent{}, withStatus(http.StatusUnprocessableEntity, err)
	case err != nil:
		return sent{}, err
	case run == nil:
		return sent{}, c.repeat(id, async, streams)
	}
	c.w.Header().Set("Location", "/v1/runs/"+run.ID)
	if async {
		respond(c.w, http.StatusAccepted, api.AcceptedRun{ID: run.ID, Status: trail.StatusQueued})
		return sent{}, nil
	}
	// Only with a key can a client that has gone come back for the result.
	if s.Key == "" {
		defer run.Cancel()
	}
	defer run.Abandon()
	return sent{}, c.attend(run, streams, run.Consume)
}

type follower func(ctx context.Context, after int64, send func(service.Page) error) error

func (c *call) attend(run *service.Run, streams bool, follow follower) error {
	if streams {
		events := c.openEvents()
		err := events.send("accepted", api.AcceptedRun{ID: run.ID, Status: trail.StatusQueued})
		if err == nil {
			err = follow(c.ctx, 0, events.page)
		}
		if err == nil { // or else the client has gone
			events.end(outcomeOf(run))
		}
		return nil
	}
	select {
	case <-run.Done:
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
	return c.conclude(outcomeOf(run))
}

func (c *call) conclude(result *cordon.Result, err error) error {
	if err == nil {
		respond(c.w, http.StatusOK, c.manner.Result(result, false))
	}
	return err
}

// outcomeOf takes a run that was cancelled for a result, but not one whose end could not be recorded.
func outcomeOf(run *service.Run) (*cordon.Result, error) {
	<-run.Done
	if run.Result != nil && (run.Err == nil || run.Result.Status == cordon.StatusCanceled) {
		return run.Result, nil
	}
	return nil, errorOfRun{run.Err, run.ID}
}

// repeat answers a retry as the first request was, or would have been.
func (c *call) repeat(id string, async, streams bool) error {
	c.w.Header().Set("Location", "/v1/runs/"+id)
	c.w.Header().Set(replayedHeader, "true")
	if held := c.tenant.Held(id); held != nil && !async {
		return c.attend(held, streams, held.Follow)
	}
	run, err := c.tenant.Recorded(c.ctx, id)
	switch {
	case err != nil:
		return err
	case async:
		respond(c.w, http.StatusAccepted, api.AcceptedRun{ID: id, Status: run.Status})
		return nil
	case streams:
		c.follow(run, 0)
		return nil
	}
	return c.conclude(c.recordedOutcome(id))
}

// retriedAfterAsking reports whether a run asked for approval and went on as another run, which has the outcome.
func retriedAfterAsking(run trail.Run) bool {
	return run.ElevatedBy != "" && run.Policy != nil && run.Policy.Ask
}

// recordedOutcome waits for a run's record to be final. Its output is as the record keeps it.
func (c *call) recordedOutcome(id string) (*cordon.Result, error) {
	run, err := c.tenant.Await(c.ctx, id)
	for err == nil && retriedAfterAsking(run) {
		run, err = c.tenant.Await(c.ctx, run.ElevatedBy)
	}
	switch {
	case err != nil:
		return nil, err
	case run.ExitCode != nil:
		return &run.Result, nil
	case run.Failure != nil:
		err = run.Failure
	case run.Status == trail.StatusRefused:
		err = run.Error
	case run.Status == cordon.StatusCanceled:
		err = context.Canceled
	case run.Status == trail.StatusInterrupted:
		err = &cordon.Failure{
			Kind:       cordon.FailureLost,
			Message:    "the server that had the run died",
			MayHaveRun: run.Policy != nil,
		}
	default:
		err = errors.New("the run failed")
	}
	return nil, errorOfRun{err, run.ID}
}
