package opensandbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/internal/front/telemetry"
)

// A problem is an error in the protocol's shape.
type problem struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (p problem) Error() string { return p.Message }

func invalid(format string, args ...any) error {
	return problem{http.StatusBadRequest, "INVALID_REQUEST", fmt.Sprintf(format, args...)}
}

func unsupported(format string, args ...any) error {
	return problem{http.StatusNotImplemented, "NOT_SUPPORTED", "Cordon does not support " + fmt.Sprintf(format, args...)}
}

func denied(format string, args ...any) error {
	return problem{http.StatusForbidden, "POLICY_DENIED", fmt.Sprintf(format, args...)}
}

func tooLarge(format string, args ...any) error {
	return problem{http.StatusRequestEntityTooLarge, "TOO_LARGE", fmt.Sprintf(format, args...)}
}

func noSandbox(id string) error {
	return problem{
		http.StatusNotFound,
		"SANDBOX_NOT_FOUND",
		fmt.Sprintf("there is no sandbox %.80q (one ends when it expires or its server stops)", id),
	}
}

var errDraining = problem{http.StatusServiceUnavailable, "UNAVAILABLE", service.ErrDraining.Error()}

// explain tells a tenant nothing of the server's own troubles. ours says that it was one.
func explain(err error) (p problem, ours bool) {
	if p, ok := errors.AsType[problem](err); ok {
		return p, false
	}
	refusal, _ := errors.AsType[*cordon.Refusal](err)
	switch {
	case errors.Is(err, context.Canceled):
		return problem{http.StatusConflict, "CANCELED", "it was canceled, or the sandbox has ended"}, false
	case refusal == nil:
		return problem{http.StatusInternalServerError, "INTERNAL_ERROR", "the server failed; its log has the cause"}, true
	case refusal.Gate == cordon.GateAudit:
		return problem{http.StatusServiceUnavailable, "UNAVAILABLE", "the store cannot be used, so nothing was done"}, true
	case errors.Is(err, service.ErrDraining):
		return errDraining, false
	case errors.Is(err, service.ErrBusy):
		return problem{http.StatusTooManyRequests, "TOO_MANY_REQUESTS", refusal.Error()}, false
	case refusal.Gate == cordon.GateArguments:
		return explain(invalid("%v", refusal))
	}
	return explain(denied("%v", refusal))
}

func (c *call) fail(err error) {
	p, ours := explain(err)
	if ours {
		telemetry.RequestOf(c.ctx).Err = err
	}
	if p.status == http.StatusTooManyRequests || p.status == http.StatusServiceUnavailable {
		c.w.Header().Set("Retry-After", "1")
	}
	_ = c.answer(p.status, p)
}

// answer returns nil, as a failure means only that the client has gone.
func (c *call) answer(status int, document any) error {
	c.setWriteTimeout(bodyTimeout)
	if document == nil {
		c.w.Header().Set("Content-Length", "0")
		c.w.WriteHeader(status)
		return nil
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(document)
	return nil
}

// done answers a route that has nothing to say.
func (c *call) done(err error) error {
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, nil)
}

// Each transfer has a deadline of its own, as a command can last an hour.
const (
	bodyTimeout = time.Minute
	fileTimeout = 15 * time.Minute
)

func (c *call) setWriteTimeout(timeout time.Duration) {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(timeout)) // only a test's recorder has none
}
