package trail

import "context"

const kindFile = "file"

// A FileEvent says that a server's client is about to change a workspace.
type FileEvent struct {
	Action    string `json:"action"`
	Workspace string `json:"workspace"`
	Path      string `json:"path,omitempty"`
	Size      int64  `json:"size,omitempty"`
	By        string `json:"by"`
}

// NoteFile records the event.
func (t *Trail) NoteFile(ctx context.Context, e FileEvent) error { return t.note(ctx, kindFile, "", e) }
