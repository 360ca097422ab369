// Package guard protects what no mount can: protected names that do not exist
// yet, and the hooks and settings of repositories inside the workspace.
//
// The broker asks it about each change, which stops all but a command that
// races. A sweep then moves aside whatever got past. It deletes nothing, and
// leaves alone what was changed from outside.
package guard
