package api

import (
	"encoding/json"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/runner"
)

// Protocol is the local protocol's version. New operations, fields and events do not change it.
const Protocol = 1

// A Call is a line to `cordon rpc`. It starts an operation, or steers the one of its ID.
type Call struct {
	ID      int64           `json:"id" jsonschema:"Above zero, and not that of another call in progress"`
	Op      Op              `json:"op"`
	Params  Params          `json:"params,omitzero"`
	Body    json.RawMessage `json:"body,omitempty" jsonschema:"As over HTTP. x-local-protocol names its schema"`
	Options Options         `json:"options,omitzero"`
}

// An Op is an operationId of the HTTP API, or one that only the local protocol has.
type Op string

// Params are what HTTP has in the path and the query.
type Params struct {
	ID     string `json:"id,omitempty" jsonschema:"A run's"`
	Name   string `json:"name,omitempty" jsonschema:"A skill's or a sandbox's"`
	Path   string `json:"path,omitempty"`
	Dir    string `json:"dir,omitempty"`
	Mode   string `json:"mode,omitempty"`
	Script string `json:"script,omitempty"`
	Since  string `json:"since,omitempty"`
}

// Options are what only the local protocol has.
type Options struct {
	Stream      bool  `json:"stream,omitempty" jsonschema:"Send accepted, stdout and stderr events, and no output in the result"`
	Window      int64 `json:"window,omitempty" jsonschema:"Pause the output while this many bytes of it have had no ack"`
	MergeOutput bool  `json:"merge_output,omitempty" jsonschema:"Put stderr into stdout, in order"`
	OpenInput   bool  `json:"open_input,omitempty" jsonschema:"More input follows, in input calls"`

	Policy       Additions         `json:"policy,omitzero"`
	SecretValues map[string]string `json:"secret_values,omitempty" jsonschema:"Values for the policy's secrets, in place of their sources"`
	Approvals    Approvals         `json:"approvals,omitempty"`
	CapLimits    bool              `json:"cap_limits,omitempty" jsonschema:"A command's limits only lower the policy's, as over HTTP"`

	Confirm   bool          `json:"confirm,omitempty" jsonschema:"Have an undo or an apply approved first"`
	Sandbox   string        `json:"sandbox,omitempty" jsonschema:"The lasting sandbox of a file operation"`
	ReadOnly  bool          `json:"read_only,omitempty" jsonschema:"As in the body of a run, for a file operation"`
	SkillPath string        `json:"skill_path,omitempty" jsonschema:"A skill's directory or a file in it, in place of its name"`
	Publish   []cordon.Port `json:"publish,omitempty" jsonschema:"The ports of a new sandbox"`
}

// Additions are flags of `cordon run`, for one call.
type Additions struct {
	AllowWrite   []string `json:"allow_write,omitempty"`
	AllowRead    []string `json:"allow_read,omitempty"`
	AllowHost    []string `json:"allow_host,omitempty"`
	AllowRequest []string `json:"allow_request,omitempty"`
	AllowSocket  []string `json:"allow_socket,omitempty"`
	Secret       []string `json:"secret,omitempty" jsonschema:"As NAME@HOST[:PORT]"`
	Resolve      []string `json:"resolve,omitempty"`
	Preset       []string `json:"preset,omitempty"`
}

// Approvals says who answers a call's requests.
type Approvals string

// Empty means [ByQueue].
const (
	ByQueue  Approvals = "queue" // `cordon approvals` and the console
	ByCaller Approvals = "caller"
	ByNobody Approvals = "refuse"
)

// Hello is the first event.
type Hello struct {
	Protocol  int      `json:"protocol"`
	Version   string   `json:"version"`
	Workspace string   `json:"workspace"`
	Backend   string   `json:"backend"`
	Warnings  []string `json:"warnings,omitempty"`
}

// An Approval asks the caller. It has a request or a skill's grant.
type Approval struct {
	ID         string             `json:"id"`
	Text       string             `json:"text" jsonschema:"All that a person must see, escaped"`
	Request    *runner.Request    `json:"request,omitempty"`
	SkillGrant *runner.SkillGrant `json:"skill_grant,omitempty"`
}

// Withdrawn says that an approval no longer waits for the caller.
type Withdrawn struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
}

// An Answer is the caller's to an [Approval].
type Answer struct {
	ID       string `json:"id" jsonschema:"The approval's"`
	Approved bool   `json:"approved"`
	ApproveRequest
}

// Input is more of a command's input, or of a file.
type Input struct {
	Base64 []byte `json:"base64,omitempty"`
	End    bool   `json:"end,omitempty"`
}

// A Signal is for a command.
type Signal struct {
	Signal string `json:"signal" jsonschema:"SIGINT, SIGTERM, SIGHUP, SIGQUIT or SIGKILL, and on Unix SIGUSR1 or SIGUSR2"`
}

// Content is all of a file.
type Content struct {
	Base64 []byte `json:"base64,omitempty"`
}

// None is a body or a result with no fields.
type None struct{}
