package runner

import (
	"context"
	"time"

	"github.com/cordon-run/cordon"
)

// An Approver puts a request to a person. The request also waits in the store,
// where [Runner.Answer] reaches it from any process. The first answer counts,
// and ctx then ends, with a [context.Cause] to show the person. An error is a no.
type Approver interface {
	Approve(ctx context.Context, request Request) (Answer, error)
}

// ApproverFunc makes an [Approver] of a function.
type ApproverFunc func(context.Context, Request) (Answer, error)

// Approve calls f.
func (f ApproverFunc) Approve(ctx context.Context, request Request) (Answer, error) {
	return f(ctx, request)
}

// Kind says what a yes to a request does.
type Kind string

// The kinds of request.
const (
	KindContinue Kind = "continue" // a waiting command goes on, with the grant
	KindRetry    Kind = "retry"    // a command that has ended runs again from the start, with the grant
	KindCall     Kind = "call"     // a tool whose level is ask is used once
	KindApply    Kind = "apply"    // a preview's changes are made, or an undo is taken back
	KindUndo     Kind = "undo"     // the changes of one or more runs are taken back
)

// A Request is what a person needs to decide. It is not redacted, and its text
// comes from the command, so escape it before showing it.
type Request struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	Tool Tool   `json:"tool"`
	Run  string `json:"run"`
	// Reason says why a person is asked in this way.
	Reason string `json:"reason,omitempty"`
	// Stated is the reason that the caller gave, which may be untrue.
	Stated string `json:"stated_reason,omitempty"`

	Args      []string `json:"args"`
	Dir       string   `json:"dir"`
	Workspace string   `json:"workspace"`
	Sandbox   string   `json:"sandbox,omitempty"`
	// Preview says that the run's changes to the workspace are kept apart.
	Preview bool `json:"preview,omitempty"`
	// Env has the variables that the caller added. A secret has only its name.
	Env []string `json:"env,omitempty"`
	// Skill and Script name what Args starts, for [ToolRunScript]. Input is the JSON that it reads, or
	// a command's input if that is all in memory, as in a [strings.Reader].
	Skill  string `json:"skill,omitempty"`
	Script string `json:"script,omitempty"`
	Input  string `json:"input,omitempty"`
	// File is the one that [ToolReadLog] would read, and is empty for the output.
	File string `json:"file,omitempty"`
	// Allowed is what the policy, standing grants and the skill's grant open already.
	Allowed cordon.Grant `json:"allowed,omitzero"`

	Denials []cordon.Denial `json:"denials,omitempty"`
	// Grant is all that a yes adds. Exact, if not empty, is a smaller grant for
	// just the calls that wait.
	Grant cordon.Grant `json:"grant,omitzero"`
	Exact cordon.Grant `json:"exact,omitzero"`
	// Lifts names the rule that each path or host of Grant is an exception to.
	Lifts map[string]cordon.Rule `json:"lifts,omitempty"`
	// Before, for [KindRetry], is the denied run without its output. Its Changed
	// covers every attempt so far, and may happen again. For [KindApply] and [KindUndo] its Preview counts the changes.
	Before *cordon.Result `json:"before,omitempty"`
	// TakesBack, for [KindRetry], says that the denied run's changes are undone first. Remains has a sentence for
	// each thing that is not, and may happen twice.
	TakesBack bool     `json:"takes_back,omitempty"`
	Remains   []string `json:"remains,omitempty"`
	// Runs, for [KindApply] and [KindUndo], has all that it is for, if they are no single preview.
	Runs []string `json:"runs,omitempty"`

	Time    time.Time `json:"time"`
	Expires time.Time `json:"expires"`
}

// An Answer is a person's decision. The zero value is a no.
type Answer struct {
	Approved bool `json:"approved"`
	// Exact grants [Request.Exact] in place of [Request.Grant].
	Exact bool `json:"exact,omitempty"`
	// Until, if set, makes the grant stand for the workspace. Otherwise it is for one run.
	Until time.Time `json:"until,omitzero"`
	// By names the person in the audit trail.
	By string `json:"by"`
}

func (r *Request) granted(exact bool) cordon.Grant {
	if exact && !r.Exact.Empty() {
		return r.Exact
	}
	return r.Grant
}
