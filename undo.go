package cordon

import "time"

// Undo counts the files, links and empty directories that a run changed, and says whether that can be taken back.
type Undo struct {
	Added   int `json:"added"`
	Changed int `json:"changed"`
	Deleted int `json:"deleted"`
	Renamed int `json:"renamed"`
	// Saved is true if all that the run changed was saved, apart from LeftOut. Otherwise Reason says why not.
	Saved  bool   `json:"saved"`
	Reason string `json:"reason,omitempty"`
	// LeftOut names the first of the things that the run changed and that no undo brings back, such as node_modules.
	LeftOut []string `json:"left_out,omitempty"`
}

// Saving tells a backend where to save what a command changes. The zero value saves nothing.
// A backend that cannot save ignores it, and leaves [Result.Undo] nil.
type Saving struct {
	// Dir is out of the command's reach. Each run gets a directory in it, named for [Command.ID].
	Dir string `json:"dir"`
	// Workspace is the caller's. Where the policy has another, that is thrown away and is not saved.
	Workspace string `json:"workspace"`
	// MaxSize bounds one run in bytes, and MaxTotal all in Dir. Lifetime is how long each is kept.
	MaxSize  int64         `json:"max_size"`
	MaxTotal int64         `json:"max_total"`
	Lifetime time.Duration `json:"lifetime_ns"`
}
