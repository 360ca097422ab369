package cordon

import "io/fs"

// A Host is what a run takes from the process that asks for it. A program sets one to
// run commands for a caller whose home directory or environment differs from its own.
type Host struct {
	// Env is the whole environment, as NAME=VALUE. [Policy.Env] picks from it. Its HOME
	// is what "~" stands for, and it says where keys have been moved to and which proxy to use.
	Env []string
	// Umask is the command's, on Linux.
	Umask fs.FileMode
}
