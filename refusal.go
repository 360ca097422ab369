package cordon

import "fmt"

// A Gate is a check that a run must pass before it starts.
type Gate string

// The gates of a command, in the order in which they are checked.
const (
	GateEnabled     Gate = "enabled"
	GateGrant       Gate = "grant"
	GateInterpreter Gate = "interpreter"
	GateArguments   Gate = "arguments"
	GatePolicy      Gate = "policy"
	GateApproval    Gate = "approval"
	GateAudit       Gate = "audit"
)

// Refuse returns the gate's refusal. The hint says what to do about it.
func (g Gate) Refuse(hint, format string, args ...any) *Refusal {
	return &Refusal{Gate: g, Message: fmt.Sprintf(format, args...), Hint: hint}
}

// RefuseHost returns the refusal of a host that cannot build a boundary.
func RefuseHost(hint, format string, args ...any) *Refusal {
	refusal := GatePolicy.Refuse(hint, format, args...)
	refusal.CannotConfine = true
	return refusal
}

// A Refusal is the error for a run that a gate stopped. The command did not start.
type Refusal struct {
	Gate    Gate   `json:"gate"`
	Message string `json:"message"`
	// Hint says what to do about it.
	Hint string `json:"hint"`
	// CannotConfine says that this host cannot build a boundary, whatever the command.
	CannotConfine bool `json:"cannot_confine,omitempty"`
}

// Error returns the message and the hint.
func (r *Refusal) Error() string {
	if r.Hint == "" {
		return r.Message
	}
	return r.Message + " (" + r.Hint + ")"
}
