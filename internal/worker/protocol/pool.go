package protocol

import (
	"context"
	"io"
)

// A Pool is a requester's way to many workers, any of which may take a run.
type Pool struct {
	Token, Tenant string
	// Dial waits, for a bounded time, for a worker with a free slot and this interpreter, if one is named.
	Dial func(ctx context.Context, interpreter string) (io.ReadWriteCloser, error)
	// Has reports whether any of the workers has an interpreter.
	Has func(ctx context.Context, interpreter string) (bool, error)
}

// A Member is a worker, as its pool sees it.
type Member struct {
	Slots        int
	Interpreters func() []string
	// Answer holds one conversation, and closes the line. If ctx ends first, so does the run.
	Answer func(ctx context.Context, line io.ReadWriteCloser)
}
