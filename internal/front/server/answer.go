package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/internal/front/telemetry"
)

// A problem is an error with its status.
type problem struct {
	*cordon.Refusal
	status int
}

func problemf(status int, hint, format string, args ...any) error {
	return problem{&cordon.Refusal{Message: fmt.Sprintf(format, args...), Hint: hint}, status}
}

// withStatus is for a route on which a refusal of the arguments can mean only one thing.
func withStatus(status int, err error) error {
	refusal, ok := errors.AsType[*cordon.Refusal](err)
	if ok && refusal.Gate == cordon.GateArguments && !errors.Is(err, service.ErrNotFound) {
		return problem{refusal, status}
	}
	return err
}

// An errorOfRun is an error that has a run's record.
type errorOfRun struct {
	error
	id string
}

func (e errorOfRun) Unwrap() error { return e.error }

func explain(ctx context.Context, err error) (status int, document api.Error) {
	status, document = explainToTenant(ctx, err)
	if isPersonal(ctx) {
		document.Error = forPerson(err)
	}
	document.Kind = kindOf(status, err)
	return status, document
}

func kindOf(status int, err error) api.ErrorKind {
	refusal, _ := errors.AsType[*cordon.Refusal](err)
	switch {
	case refusal != nil && refusal.CannotConfine:
		return api.CannotConfine
	case errors.Is(err, context.Canceled):
		return api.Canceled
	}
	switch status {
	case http.StatusUnauthorized:
		return api.Unauthorized
	case http.StatusForbidden:
		return api.Refused
	case http.StatusNotFound:
		return api.NotFound
	case http.StatusConflict, http.StatusUnprocessableEntity:
		return api.Conflict
	case http.StatusRequestEntityTooLarge:
		return api.TooLarge
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return api.Unavailable
	case http.StatusBadGateway:
		return api.BackendFailed
	case http.StatusInternalServerError:
		return api.Internal
	}
	return api.BadInput
}

// explainToTenant tells nothing of the server's own troubles, which go to the log.
func explainToTenant(ctx context.Context, err error) (status int, document api.Error) {
	if run, ok := errors.AsType[errorOfRun](err); ok {
		document.ID = run.id
	}
	if p, ok := errors.AsType[problem](err); ok {
		document.Error = forClients(p.Refusal)
		return p.status, document
	}
	refusal, _ := errors.AsType[*cordon.Refusal](err)
	document.Failure, _ = errors.AsType[*cordon.Failure](err)
	switch {
	case document.Failure != nil:
		status = http.StatusBadGateway
		document.Error = &cordon.Refusal{
			Message: document.Failure.Error(),
			Hint:    "Cordon does not run it again by itself",
		}
	case refusal != nil && refusal.Gate != cordon.GateAudit:
		document.Error = forClients(refusal)
		return statusOf(refusal, err), document
	case errors.Is(err, context.Canceled):
		document.Error = &cordon.Refusal{
			Message: "it was canceled before it started",
			Hint:    "send it again if it is still wanted",
		}
		return http.StatusConflict, document
	case refusal != nil:
		status = http.StatusServiceUnavailable
		document.Error = cordon.GateAudit.Refuse("try again soon; the server's log has the cause",
			"the store cannot be used, so nothing was done")
	default:
		status = http.StatusInternalServerError
		document.Error = &cordon.Refusal{
			Message: "the server failed",
			Hint:    "its log has the cause; a run's record says whether it started",
		}
	}
	if document.ID == "" || refusal != nil { // a run logs its own
		telemetry.RequestOf(ctx).Err = err
	}
	return status, document
}

func statusOf(refusal *cordon.Refusal, err error) int {
	for kind, status := range map[error]int{
		service.ErrBusy:     http.StatusTooManyRequests,
		service.ErrDraining: http.StatusServiceUnavailable,
		service.ErrNotFound: http.StatusNotFound,
		service.ErrConflict: http.StatusConflict,
		service.ErrTooLarge: http.StatusRequestEntityTooLarge,
	} {
		if errors.Is(err, kind) {
			return status
		}
	}
	if refusal.Gate == cordon.GateArguments {
		return http.StatusBadRequest
	}
	return http.StatusForbidden
}

func fail(w http.ResponseWriter, r *http.Request, err error) { (&call{w: w, r: r}).fail(err) }

func (c *call) fail(err error) {
	w := c.w
	status, document := explain(c.r.Context(), err)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="cordon"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	respond(w, status, c.manner.Worded(document))
}

func respond(w http.ResponseWriter, status int, document any) {
	setWriteTimeout(w, bodyTimeout)
	if status == http.StatusNoContent {
		w.WriteHeader(status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(document) // the client may have gone
}
