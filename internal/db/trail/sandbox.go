package trail

import (
	"context"

	"github.com/cordon-run/cordon"
)

// A SandboxEvent says that a lasting sandbox is to start, failed to, or was stopped.
type SandboxEvent struct {
	Action    string        `json:"action"`
	Name      string        `json:"name"`
	Workspace string        `json:"workspace,omitempty"`
	Publish   []cordon.Port `json:"publish,omitempty"`
	Error     string        `json:"error,omitempty"`
}

// NoteSandbox records the event.
func (t *Trail) NoteSandbox(ctx context.Context, e SandboxEvent) error {
	return t.note(ctx, kindSandbox, "", e)
}
