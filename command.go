package cordon

import (
	"io"
	"os"
	"os/exec"
	"runtime"
)

// A Command is a program to run and the streams that it is connected to.
type Command struct {
	// Args holds the program and its arguments. A program with no slash in its
	// name is looked up in the command's PATH, inside the boundary.
	Args []string `json:"args"`

	// Dir is the working folder. Empty means the workspace.
	Dir string `json:"dir,omitempty"`

	// Env adds to the variables that [Policy.Env] lets through. NAME=VALUE sets
	// a variable, and NAME alone copies it from this process.
	Env []string `json:"env,omitempty"`

	// Exports are variables that the shell of a [Shell] command sets, as NAME=VALUE, or unsets, as NAME.
	// -NAME=VALUE sets one without exporting it, and NAME()=BODY defines a function.
	// +NAME=on and +NAME=off set an option of bash's shopt.
	// A runner has that done inside the boundary, so unlike Env they have no part in how it is built.
	Exports []string `json:"exports,omitempty"`

	// ExtraFiles are further descriptors of the command, by their numbers from 3 to 9.
	// Only the local backend on Linux passes them, and at most four.
	ExtraFiles map[int]*os.File `json:"-"`

	// Stdin is the command's input. Nil is an empty input.
	Stdin io.Reader `json:"-"`

	// InputCopy, if not nil, gets what the command has read of Stdin, except from a terminal.
	InputCopy io.Writer `json:"-"`

	// Stdout and Stderr get every byte as it is written. Either may be nil. When
	// both are the same writer the streams are merged, in order, into Stdout.
	Stdout io.Writer `json:"-"`
	Stderr io.Writer `json:"-"`

	// Terminal gives the command a private terminal in place of the streams
	// that are terminals. This process then stops when the command is suspended.
	Terminal bool `json:"-"`

	// Signals are passed on to the command. One that asks it to end is enforced
	// after [Limits.Grace].
	Signals <-chan os.Signal `json:"-"`

	// Started, if not nil, is told the ID of the run once that is on record, just before it starts.
	Started func(id string) `json:"-"`

	// Activity, if not nil, is told of denials, connections and HTTP requests about 100 ms after they happen,
	// one batch at a time, and not redacted. The command does not wait for it, but its result does. The result has
	// the last word: it withdraws a denial that the command did without, and adds those that only the end shows.
	// A backend that sees nothing before the end never calls it. Only the local one on Linux does.
	Activity func(Activity) `json:"-"`

	// Secrets, if not nil, has the values of [Network.Secrets]. A runner that has a store puts its own here.
	Secrets SecretStore `json:"-"`

	// The runner sets these for the backend. ID is the run's. Linger lets what
	// the command leaves behind in a lasting sandbox go on, unless a person
	// grants it something first.
	ID     string `json:"id,omitempty"`
	Linger bool   `json:"linger,omitempty"`
	// Trail, also the runner's to set, is where the activity of such processes is recorded. If it is
	// empty, the backend gives that to Activity for as long as this process lives.
	Trail Trail `json:"-"`
	// Saving, which the runner sets too, has the backend save what the command changes.
	Saving Saving `json:"-"`
}

// Shell returns the command that runs text in bash, or in sh on a host that
// has no bash. On Windows it runs in cmd.exe, except on a [Foreign] backend under a runner.
func Shell(text string) Command {
	if runtime.GOOS == "windows" {
		return Command{Args: []string{"cmd.exe", "/d", "/c", text}}
	}
	shell := "bash"
	if _, err := exec.LookPath(shell); err != nil {
		shell = "sh"
	}
	return Command{Args: []string{shell, "-c", text}}
}
