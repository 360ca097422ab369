// Package stdio connects a command to its caller's input and output.
//
// The command gets only pipes and a terminal of its own. With a descriptor for
// a file of the host it could reopen that file, or change its mode, past the
// sandbox's mounts.
package stdio
