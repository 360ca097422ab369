package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
)

func usage(cmd *cobra.Command, format string, args ...any) *cordon.Refusal {
	return cordon.GateArguments.Refuse("see `"+cmd.CommandPath()+" --help`", format, args...)
}

func takes(count int, what string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != count {
			return errors.New("give " + what)
		}
		return nil
	}
}

// asRefusal gives Cordon's own failure a refusal's shape, with no gate.
func asRefusal(err error) *cordon.Refusal {
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		return refusal
	}
	if _, ok := errors.AsType[*cordon.Failure](err); ok {
		return &cordon.Refusal{Message: err.Error(), Hint: "check the backend's server; `cordon policy` shows its settings"}
	}
	if trail.Corrupt(err) {
		return &cordon.Refusal{Message: err.Error(), Hint: trail.New(trail.DefaultDir(), trail.Options{}).Hint(err)}
	}
	return &cordon.Refusal{Message: err.Error(), Hint: "`cordon doctor` checks this host and the state folder"}
}

type errorDocument struct {
	Error   *cordon.Refusal `json:"error"`
	Failure *cordon.Failure `json:"failure,omitempty"`
}

func documentOf(err error) errorDocument {
	failure, _ := errors.AsType[*cordon.Failure](err)
	return errorDocument{asRefusal(err), failure}
}
