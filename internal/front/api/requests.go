// Package api has the requests, answers and events that the HTTP API and the local protocol share.
package api

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/runner"
)

// Placement is what a command and a script share. It can only narrow the policy.
type Placement struct {
	Secrets []string `json:"secrets,omitempty" jsonschema:"Names of the tenant's secrets that it may use"`

	Workspace string            `json:"workspace,omitempty" jsonschema:"Its name. It is made at first use. Default: default, or the sandbox's"`
	Sandbox   string            `json:"sandbox,omitempty" jsonschema:"A lasting sandbox to run in"`
	Env       map[string]string `json:"env,omitempty"`
	Stdin     string            `json:"stdin,omitempty"`
	ReadOnly  bool              `json:"read_only,omitempty" jsonschema:"Keep the workspace from being written"`
	Preview   bool              `json:"preview,omitempty" jsonschema:"Keep the changes to the workspace apart, to be applied or discarded"`
	Scratch   bool              `json:"scratch,omitempty" jsonschema:"Run in a fresh folder, which is then removed"`
	Ask       bool              `json:"ask,omitempty" jsonschema:"Let what is blocked wait for an approver"`
	Timeout   Seconds           `json:"timeout_seconds,omitempty" jsonschema:"Default: 120. Like the other limits it is cut to the operator's"`
	Memory    int64             `json:"memory_bytes,omitempty"`
	MaxProcs  int               `json:"max_procs,omitempty"`
	MaxOutput int64             `json:"max_output_bytes,omitempty" jsonschema:"How much of each stream the result keeps"`
	Manner
}

// Manner says how a run is answered.
type Manner struct {
	Async bool `json:"async,omitempty" jsonschema:"Answer 202 with the run's id as soon as it is on record"`

	StdinBase64  []byte   `json:"stdin_base64,omitempty" jsonschema:"Input that is no text, in place of stdin"`
	DenialEvents bool     `json:"denial_events,omitempty" jsonschema:"Have the stream report denials as they happen"`
	Lossless     bool     `json:"lossless,omitempty" jsonschema:"Let a slow reader of this request's stream slow the command, so that nothing is skipped"`
	ModelText    *Wording `json:"model_text,omitempty" jsonschema:"Add the text for a model to the result or the error"`
}

// RunRequest starts a command.
type RunRequest struct {
	Command string   `json:"command,omitempty" jsonschema:"Shell text, for bash -c"`
	Args    []string `json:"args,omitempty" jsonschema:"A program and its arguments, in place of command"`
	Dir     string   `json:"dir,omitempty" jsonschema:"The folder in the workspace to start in"`
	Placement
}

// ElevationRequest runs a command again with what it was denied.
type ElevationRequest struct {
	Reason string `json:"reason,omitempty" jsonschema:"Why the access is needed, for the approver"`
	Stdin  string `json:"stdin,omitempty" jsonschema:"The first run's is not repeated, so send it again"`
	Keep   bool   `json:"keep,omitempty" jsonschema:"Leave the blocked attempt's changes in place. Default: undo them first"`
	Manner
}

// ScriptRequest starts a skill's script.
type ScriptRequest struct {
	Script string          `json:"script"`
	Args   json.RawMessage `json:"args,omitempty" jsonschema:"A list of arguments, or an object of flags"`
	Dir    runner.Folder   `json:"dir,omitempty" jsonschema:"Where it starts: workspace, skill or script"`
	Placement
}

// SkillGrantRequest grants the files that were reviewed.
type SkillGrantRequest struct {
	Digest string  `json:"digest" jsonschema:"That of the files which were reviewed"`
	Script string  `json:"script,omitempty" jsonschema:"Grant only this one"`
	For    Seconds `json:"for_seconds,omitempty" jsonschema:"Default: until it is revoked"`
}

// SandboxRequest starts a lasting sandbox.
type SandboxRequest struct {
	Name      string  `json:"name"`
	Workspace string  `json:"workspace,omitempty"`
	Image     string  `json:"image,omitempty" jsonschema:"Names one of the operator's policies for its runs"`
	Idle      Seconds `json:"idle_seconds,omitempty" jsonschema:"End it after this long with no run. Default: 1800"`
	Lifetime  Seconds `json:"lifetime_seconds,omitempty" jsonschema:"End it after this long in any case. Default: 28800. At most a day"`
}

// ReviewRequest applies, undoes or discards a run's changes.
type ReviewRequest struct {
	State string `json:"state,omitempty" jsonschema:"The state in which the caller saw the changes: open, applied or interrupted. The answer is 409 if they are now in another"`
}

// SpanRequest applies or undoes the changes of many runs.
type SpanRequest struct {
	Since     string   `json:"since" jsonschema:"A run's id, for it and all later runs in its workspace, or an RFC 3339 time"`
	Workspace string   `json:"workspace,omitempty" jsonschema:"Its name, for a time. Default: default"`
	Runs      []string `json:"runs,omitempty" jsonschema:"The runs that the caller saw in the span. The answer is 409 if it now has others"`
	ReviewRequest
}

// ApproveRequest says yes to a request.
type ApproveRequest struct {
	Exact bool    `json:"exact,omitempty" jsonschema:"Grant the request's exact, in place of its grant"`
	For   Seconds `json:"for_seconds,omitempty" jsonschema:"Keep the grant for the workspace this long. Default: for one run"`
}

// Seconds is a span of time in a request. Zero is the default.
type Seconds float64

// Duration refuses a negative span, by the name of its field.
func (s Seconds) Duration(field string) (time.Duration, error) {
	const century = 100 * 365 * 24 * 3600
	switch {
	case s < 0:
		return 0, cordon.GateArguments.Refuse("give a number of seconds, or leave it out", "%s is negative", field)
	case s == 0:
		return 0, nil
	}
	return max(time.Duration(float64(min(s, century))*float64(time.Second)), 1), nil
}

// FromNow returns the zero time for zero.
func (s Seconds) FromNow(field string) (time.Time, error) {
	span, err := s.Duration(field)
	if span == 0 {
		return time.Time{}, err
	}
	return time.Now().Add(span), nil
}

// How returns the manner of a request that embeds one.
func (m Manner) How() Manner { return m }

// Input returns a request's input, given its stdin. It is nil if there is none.
func (m Manner) Input(text string) (io.Reader, error) {
	switch {
	case text != "" && len(m.StdinBase64) > 0:
		return nil, cordon.GateArguments.Refuse("leave out one of the two", "the request has stdin and stdin_base64")
	case text != "":
		return strings.NewReader(text), nil
	case len(m.StdinBase64) > 0:
		return bytes.NewReader(m.StdinBase64), nil
	}
	return nil, nil //nolint:nilnil // as in cordon.Command
}

// Argv returns the program and its arguments.
func (in RunRequest) Argv() ([]string, error) {
	if (strings.TrimSpace(in.Command) == "") == (len(in.Args) == 0) {
		return nil, cordon.GateArguments.Refuse(`as in {"command": "make test"}`, "give either command or args")
	}
	if in.Scratch && in.Dir != "" {
		return nil, cordon.GateArguments.Refuse("leave out one of the two",
			"a scratch run starts in its own folder, so it has no dir")
	}
	if len(in.Args) == 0 {
		return cordon.Shell(in.Command).Args, nil
	}
	return in.Args, nil
}

// Limits returns those that the request sets.
func (p Placement) Limits() (cordon.Limits, error) {
	if p.Preview && p.Scratch {
		return cordon.Limits{}, cordon.GateArguments.Refuse("leave out one of the two",
			"a scratch run does not change the workspace, so it has no preview")
	}
	timeout, err := p.Timeout.Duration("timeout_seconds")
	return cordon.Limits{Timeout: timeout, Memory: p.Memory, MaxProcs: p.MaxProcs, MaxOutput: p.MaxOutput}, err
}
