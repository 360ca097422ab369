package cordon

// A Failure is the error for a run whose backend broke down, or whose answer
// cannot be believed. Cordon never runs the command again by itself.
type Failure struct {
	Kind    FailureKind `json:"kind"`
	Message string      `json:"message"`
	// MayHaveRun is false only if the command is known not to have started.
	MayHaveRun bool `json:"may_have_run"`
}

// FailureKind says how a backend failed.
type FailureKind string

// The kinds of failure.
const (
	FailureUnreachable FailureKind = "unreachable"
	FailureLost        FailureKind = "lost"     // it crashed or hung up
	FailureLate        FailureKind = "late"     // it gave no answer in time
	FailureGarbled     FailureKind = "garbled"  // its answer is not well-formed
	FailureMismatch    FailureKind = "mismatch" // it answered for other files, another policy, plan or interpreter
	FailureOverLimit   FailureKind = "over-limit"
)

// Error returns the message, and whether the command may have run.
func (f *Failure) Error() string {
	if f.MayHaveRun {
		return f.Message + "; the command may have run"
	}
	return f.Message + "; the command did not start"
}
