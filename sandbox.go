package cordon

import (
	"context"
	"time"
)

// Lasting is a [Backend] with sandboxes that outlive a run. [Policy.Sandbox]
// puts a run in one. A wrong name is a [*Refusal] that lists the right ones.
type Lasting interface {
	Backend

	// StartSandbox returns the sandbox with its defaults and its ports filled in.
	StartSandbox(ctx context.Context, sandbox Sandbox) (Sandbox, error)
	// Sandboxes lists those that are running, by name.
	Sandboxes(ctx context.Context) ([]Sandbox, error)
	// StopSandbox returns when its processes and its temp folder are gone.
	StopSandbox(ctx context.Context, name string) error

	// Background reports on a run in a sandbox, by its [Command.ID].
	Background(ctx context.Context, sandbox, run string) (Background, error)
	// StopBackground ends a run's processes, and then reports as Background does.
	StopBackground(ctx context.Context, sandbox, run string) (Background, error)
}

// Resuming is a [Lasting] backend whose sandboxes can be [Sandbox.Resumable].
// Where a method of either takes a sandbox's name, it also takes its ID.
type Resuming interface {
	Lasting

	// FindSandbox returns a workspace's resumable sandbox as it was started, whether or not it is running.
	FindSandbox(workspace, name string) (Sandbox, bool)
	// ResumableSandboxes returns those of all workspaces.
	ResumableSandboxes() []Sandbox
	// PublishPort adds to [Sandbox.Publish], and returns the port with its number on the host.
	PublishPort(ctx context.Context, sandbox string, port Port) (Port, error)
}

// A Sandbox is what several runs share: a temp folder, a loopback and each
// other's processes. Every run in it still has a boundary of its own.
type Sandbox struct {
	// Name has up to 64 letters, digits, dots, hyphens and underscores.
	Name string `json:"name"`
	// Workspace is that of all its runs.
	Workspace string `json:"workspace"`
	Publish   []Port `json:"publish,omitempty"`

	// Idle ends it after this long with no run and no use of a published port.
	// Background processes do not count. Default: 30 minutes.
	Idle time.Duration `json:"idle_ns"`
	// Lifetime ends it in any case. Default: 8 hours.
	Lifetime time.Duration `json:"lifetime_ns"`
	// Tied ends it when the process that started it ends.
	Tied bool `json:"tied,omitempty"`
	// Resumable has the next run start it again, with the same temp folder, after it was idle or killed.
	// Its name then belongs to its workspace.
	Resumable bool `json:"resumable,omitempty"`
	// Owner, if not zero, is a process with which a resumable one ends.
	// To start it while it exists is then no error.
	Owner int `json:"owner,omitempty"`
	// ForwardPorts publishes each TCP port while a process listens on it, for this user alone.
	ForwardPorts bool `json:"forward_ports,omitempty"`
	// ShareTemp lets runs read files that the user puts in the host's /tmp, and shows theirs there.
	ShareTemp bool `json:"share_temp,omitempty"`
	// WorkspaceTemp gives its runs the private /tmp of the workspace's other runs. It does not go with ShareTemp.
	WorkspaceTemp bool `json:"workspace_temp,omitempty"`
	// Notes are kept for whoever started it, and mean nothing to the backend.
	Notes map[string][]string `json:"notes,omitempty"`

	// ID tells it from sandboxes of the same name in other workspaces. The backend sets it for a resumable one.
	ID string `json:"id,omitempty"`
	// The backend sets these. Runs has the IDs of the runs that have processes,
	// and Ended those of the latest whose background processes are gone, oldest first.
	Started time.Time `json:"started,omitzero"`
	Runs    []string  `json:"runs"`
	Ended   []string  `json:"ended,omitempty"`
}

// A Port makes a TCP port of a sandbox's loopback answer on the host's 127.0.0.1.
type Port struct {
	Inside uint16 `json:"inside"`
	// Host is any free port if it is zero.
	Host uint16 `json:"host"`
	// Forwarded is set by the backend, for [Sandbox.ForwardPorts].
	Forwarded bool `json:"forwarded,omitempty"`
}

// Left says what became of the processes that a command left behind in a lasting sandbox.
type Left string

// The fates of such processes. Empty means that there were none.
const (
	LeftRunning Left = "running"
	LeftEnded   Left = "ended"
)

// Background is what a run's processes have done that no result has reported.
type Background struct {
	Run     string `json:"run"`
	Running bool   `json:"running"`
	// Limit names the one that ended them, if one did.
	Limit Limit `json:"limit,omitempty"`
	// Output is the end of what they have written, to either stream, since the command ended.
	Output string `json:"output"`

	// These are as in a [Result].
	Denials     []Denial     `json:"denials"`
	Connections []Connection `json:"connections,omitempty"`
	Requests    []Request    `json:"requests,omitempty"`
	Changed     []string     `json:"changed"`
	SetAside    []string     `json:"set_aside,omitempty"`
}
