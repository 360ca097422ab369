package api

import (
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/runner"
)

// Sandbox is a lasting sandbox.
type Sandbox struct {
	Name      string        `json:"name"`
	Workspace string        `json:"workspace"`
	Image     string        `json:"image,omitempty"`
	Started   time.Time     `json:"started"`
	Expires   time.Time     `json:"expires"`
	Runs      []string      `json:"runs" jsonschema:"The ids of the runs that have processes"`
	Publish   []cordon.Port `json:"publish,omitempty" jsonschema:"Only in the local protocol"`
}

// AcceptedRun names a run that has no result yet.
type AcceptedRun struct {
	ID     string        `json:"id"`
	Status cordon.Status `json:"status"`
}

// File is one name in a directory.
type File struct {
	Path     string    `json:"path"`
	Type     FileType  `json:"type"`
	Size     int64     `json:"size"`
	Mode     string    `json:"mode"`
	Modified time.Time `json:"modified"`
}

// FileType is file, folder, link or special.
type FileType string

// Output is a piece of a stream.
type Output struct {
	Text   string `json:"text"`
	Base64 []byte `json:"base64,omitempty" jsonschema:"The exact bytes, if they are not UTF-8. Ignore text then"`
}

// OutputOf does not keep data.
func OutputOf(data []byte) Output {
	if utf8.Valid(data) {
		return Output{Text: string(data)}
	}
	return Output{Base64: append([]byte{}, data...)}
}

// Count is a number of bytes.
type Count struct {
	Bytes int64 `json:"bytes"`
}

// Wording is [runner.ModelText] as data.
type Wording struct {
	Ask       string `json:"ask,omitempty" jsonschema:"The sentence on how to ask for a grant, with {what} and {run}. The default names cordon elevate"`
	Otherwise string `json:"otherwise,omitempty" jsonschema:"What to do if no approval can allow it"`
}

func (w Wording) words() runner.ModelText {
	words := runner.ModelText{Otherwise: w.Otherwise}
	if w.Ask != "" {
		words.Ask = func(what, run string) string { return strings.NewReplacer("{what}", what, "{run}", run).Replace(w.Ask) }
	}
	return words
}

// Result is a run's result, with the text for a model if that was asked for.
type Result struct {
	cordon.Result
	Text  string   `json:"text,omitempty" jsonschema:"With model_text: the output, how it ended, what was blocked and what to do"`
	Notes []string `json:"notes,omitempty" jsonschema:"With model_text: the lines of text that follow the output"`
}

// Result leaves out output that has been streamed.
func (m Manner) Result(result *cordon.Result, streamed bool) Result {
	r := Result{Result: *result}
	r.Denials = append([]cordon.Denial{}, r.Denials...)
	r.Changed = append([]string{}, r.Changed...)
	if m.ModelText != nil {
		words := m.ModelText.words()
		r.Text, r.Notes = words.Render(result, nil), words.Notes(result)
	}
	if streamed {
		r.Stdout, r.Stderr = "", ""
	}
	return r
}

// Error is the answer to a request that was refused or that failed.
type Error struct {
	Error *cordon.Refusal `json:"error"`
	Kind  ErrorKind       `json:"kind"`
	// Failure is set if the backend broke down.
	Failure *cordon.Failure `json:"failure,omitempty"`
	ID      string          `json:"id,omitempty" jsonschema:"The run's, if it has a record"`
	Text    string          `json:"text,omitempty" jsonschema:"With model_text: the error for a model"`
}

// Worded adds the text for a model, if that was asked for.
func (m Manner) Worded(e Error) Error {
	switch {
	case m.ModelText == nil:
	case e.Error.Gate == "":
		e.Text = "[error] " + textfmt.Line(e.Error.Error())
	default:
		e.Text = runner.ModelText{}.Render(nil, e.Error)
	}
	return e
}

// ErrorKind is what a program can tell errors apart by.
type ErrorKind string

// The kinds of error.
const (
	BadInput         ErrorKind = "bad_input"
	Refused          ErrorKind = "refused"
	CannotConfine    ErrorKind = "cannot_confine"
	VersionMismatch  ErrorKind = "version_mismatch"
	Unauthorized     ErrorKind = "unauthorized"
	NotFound         ErrorKind = "not_found"
	IsDirectory      ErrorKind = "is_directory"
	PermissionDenied ErrorKind = "permission_denied"
	Conflict         ErrorKind = "conflict"
	TooLarge         ErrorKind = "too_large"
	Unavailable      ErrorKind = "unavailable"
	Canceled         ErrorKind = "canceled"
	BackendFailed    ErrorKind = "backend_failed"
	Internal         ErrorKind = "internal"
)

// KindOf returns the kind of a gate's refusal.
func KindOf(refusal *cordon.Refusal) ErrorKind {
	switch {
	case refusal.CannotConfine:
		return CannotConfine
	case refusal.Gate == cordon.GateArguments:
		return BadInput
	}
	return Refused
}
