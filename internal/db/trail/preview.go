package trail

import (
	"context"
	"time"
)

// The outcomes of a [PreviewEvent].
const (
	PreviewBegun      = "begun"
	PreviewDone       = "done"
	PreviewRefused    = "refused"
	PreviewRolledBack = "rolled back"
)

// A PreviewEvent says what became of a run's preview, or of what it saved.
type PreviewEvent struct {
	// Action is apply, undo, discard or expire.
	Action  string `json:"action"`
	Outcome string `json:"outcome"`
	By      string `json:"by,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Cause is "since" for one run of a span, and "elevation" for a blocked attempt that is taken back.
	Cause string `json:"cause,omitempty"`
	// Left lists files that Cordon has left in the workspace for a person to look at.
	Left []string `json:"left,omitempty"`
	// Time is set when the event is read.
	Time time.Time `json:"time,omitzero"`
}

// NotePreview records the event.
func (t *Trail) NotePreview(ctx context.Context, run string, e PreviewEvent) error {
	return t.note(ctx, kindPreview, run, e)
}
