package rpc

import (
	"context"
	"errors"
	"fmt"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/front/api"
)

// A problem is an error whose kind its gate does not tell.
type problem struct {
	*cordon.Refusal
	kind api.ErrorKind
}

func problemf(kind api.ErrorKind, hint, format string, args ...any) error {
	return problem{&cordon.Refusal{Message: fmt.Sprintf(format, args...), Hint: hint}, kind}
}

// A rejection is the bad line that ended a call.
type rejection struct{ error }

// CheckVersion refuses a caller that speaks another version.
func CheckVersion(protocol int, version string) error {
	if protocol == api.Protocol {
		return nil
	}
	return problemf(api.VersionMismatch, "install the same release of the package and of cordon",
		"the caller speaks protocol %d, and cordon %s speaks %d", protocol, version, api.Protocol)
}

func explain(err error) api.Error {
	if p, ok := errors.AsType[problem](err); ok {
		return api.Error{Error: p.Refusal, Kind: p.kind}
	}
	if failure, ok := errors.AsType[*cordon.Failure](err); ok {
		refusal := &cordon.Refusal{Message: failure.Error(), Hint: "Cordon does not run it again by itself"}
		return api.Error{Error: refusal, Kind: api.BackendFailed, Failure: failure}
	}
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		return api.Error{Error: refusal, Kind: api.KindOf(refusal)}
	}
	if errors.Is(err, context.Canceled) {
		return api.Error{Error: &cordon.Refusal{Message: "it was canceled"}, Kind: api.Canceled}
	}
	refusal := &cordon.Refusal{Message: err.Error(), Hint: "`cordon doctor` checks this host and the state folder"}
	return api.Error{Error: refusal, Kind: api.Internal}
}
