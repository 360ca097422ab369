package cordon

import "time"

// A Preview counts the files, links and empty folders that a run would change.
type Preview struct {
	// View is "overlay" or "copy". It is empty in the summary of a run that was no preview.
	View    string `json:"view"`
	Added   int    `json:"added"`
	Changed int    `json:"changed"`
	Deleted int    `json:"deleted"`
	Renamed int    `json:"renamed"`
	// Expires is zero if there is nothing to apply.
	Expires time.Time `json:"expires,omitzero"`
}

// A Change is what a run does to one name.
type Change struct {
	// Path is relative to the workspace, or absolute outside it.
	Path string `json:"path"`
	// Status is added, changed, deleted or renamed. From is the old path of what was renamed.
	Status string     `json:"status"`
	From   string     `json:"from,omitempty"`
	Before *FileState `json:"before,omitempty"`
	After  *FileState `json:"after,omitempty"`
	// Patch has the hunks of a unified diff.
	Patch string `json:"patch,omitempty"`
	// Omitted says why changed content has no Patch: binary, large or unavailable.
	Omitted string `json:"omitted,omitempty"`
	// Conflict says that the real file has changed since, so the change cannot be applied or undone.
	Conflict bool `json:"conflict,omitempty"`
}

// A FileState is one side of a [Change].
type FileState struct {
	// Type is file, folder, link or special.
	Type string `json:"type"`
	// Mode is in octal, as in 0644. A link has none.
	Mode string `json:"mode,omitempty"`
	Size int64  `json:"size"`
	// Target is a link's.
	Target string `json:"target,omitempty"`
}
