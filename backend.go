package cordon

import "context"

// A Backend enforces a policy or refuses it. Package backendtest holds the
// suite that every backend passes. It may also be a [Foreign], a [Lasting], an
// [io.Closer] or a [Wrapper]: ask with [As], and not with a type assertion.
type Backend interface {
	// Prepare builds the boundary and starts nothing. Command.Env is the whole
	// environment here, as NAME=VALUE. A policy that the backend cannot hold is
	// a [*Refusal] at [GatePolicy].
	Prepare(ctx context.Context, cmd Command, policy Policy) (Prepared, error)
}

// Prepared is a command that waits inside its boundary. The two steps let the
// runner write the audit record while the boundary is being built.
type Prepared interface {
	// Run starts the command, once, and returns when it and all its descendants
	// are gone. If ctx ends first, Run ends them and returns a result with
	// [StatusCanceled] together with the context's error.
	Run(ctx context.Context) (*Result, error)

	// Close releases the boundary, whether or not the command ran.
	Close() error
}

// Foreign is a [Backend] whose programs are not this host's. A skill's script
// gets the interpreter by name, with no path, and its skill as a [Copy] below /dev/shm.
type Foreign interface {
	Backend

	// HasInterpreter reports whether a program of this name, such as python3, can run there.
	HasInterpreter(ctx context.Context, name string) (bool, error)
}
